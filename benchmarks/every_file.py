"""`depone ask` makes a list from many files with a scripted model, through a kill and too small a budget.

python benchmarks/every_file.py [--files 1000]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from depone.models import Request
from depone.testing import ScriptedServer, call, claim, prompt_text

reads: Counter[str] = Counter()


def reply(request: Request) -> Any:
    text = prompt_text(request)
    if request.system.startswith("You are the critic"):
        return {"approved": True}
    if request.system.startswith("You are the reader"):
        source = re.findall(r'\[source: "([^"]+)"', text)[0]
        reads[source] += 1
        return [{"cells": [claim(days, source, f"notice of {days}")]} for days in re.findall(r"of (\d+ days)", text)]
    if count := re.search(r"Files with a row: ([\d,]+)", text):
        return f'{count[1]} contracts renew [counts: "{count[0]}"].'
    return call("read_all", looking_for="Contracts that renew", columns=["Notice"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as home, ScriptedServer(reply) as server:
        (folder := Path(home, "contracts")).mkdir()
        for n in range(count):
            term = "It ends in March." if n % 3 else f"It renews unless notice of {30 + n} days is given."
            (folder / f"c{n:05}.md").write_text(f"# Contract\n\n{term}\n")
        own = {"DEPONE_STORE": f"{home}/runs.db", "DEPONE_INDEX_DIR": f"{home}/index", "DEPONE_EMBEDDINGS": "0"}

        def start(calls: int) -> subprocess.Popen[str]:
            command = [sys.executable, "-m", "depone", "ask", "Which contracts renew?", "--from", str(folder), "-q"]
            options = ["--json", "--run-id", "pass", "--model", "chat:scripted", "--max-calls", str(calls)]
            environment = os.environ | server.env | own
            return subprocess.Popen(command + options, env=environment, stdout=subprocess.PIPE, text=True)

        began, budget = time.perf_counter(), count * 3 // 4
        with start(budget) as process:
            while len(reads) < count // 4 and process.poll() is None:
                time.sleep(0.01)
            process.kill()
        print(f"killed after {len(reads):,} files")

        short = json.loads(start(budget).communicate()[0])
        missed = len(short["coverage"]["not_reached"])
        print(f"resumed: {short['reason']} after {len(server.requests):,} of {budget:,} calls; {missed:,} files named")
        assert len(server.requests) <= budget
        assert missed + len(short["coverage"]["read_in_full"]) == count

        whole = json.loads(start(2 * count).communicate()[0])
        listed = re.findall(r"^\| (c\d+\.md) ", whole["output"], re.MULTILINE)
        print(f"with a larger budget: {whole['status']}. {whole['output'].splitlines()[0]} {whole['coverage']['text']}")
        print(f"{reads.total() - count} calls were made twice; {time.perf_counter() - began:.0f} s in all")
        assert listed == [f"c{n:05}.md" for n in range(0, count, 3)]
        assert len(whole["coverage"]["read_in_full"]) == count


if __name__ == "__main__":
    main()
