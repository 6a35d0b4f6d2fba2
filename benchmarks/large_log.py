"""Time and peak memory of grep, ranged reads and read_log, as a log grows.

    python benchmarks/large_log.py [LOG]

With no log it writes one of 100 MB, then one of 1 GB. Each is measured in a process of its own.
"""

import argparse
import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from depone.tools import files


def write_log(path: Path, megabytes: int) -> None:
    with path.open("w") as log:
        for second in range(megabytes * 110):
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_740_787_200 + second))
            line = f"{stamp} INFO  checkout request={{:08}} served in {second % 90 + 10} ms by the pool, cache warm\n"
            log.writelines(map(line.format, range(second * 100, second * 100 + 100)))
        log.write(f"{stamp} ERROR checkout connection pool exhausted\n")


async def measure(path: Path) -> None:
    with path.open("rb") as log:
        count = sum(1 for _ in log)
    print(f"{path.stat().st_size / 1e6:,.0f} MB, {count:,} lines")
    started = time.perf_counter()

    def report(label: str) -> None:
        nonlocal started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"  {label}: {time.perf_counter() - started:.1f} s, peak memory {peak:.0f} MB")
        started = time.perf_counter()

    async with files(path).open(lambda notice: None) as opened:
        report("open")
        tools = {tool.name: tool for tool in opened}
        for name, arguments in [
            ("grep", {"pattern": "pool exhausted"}),
            ("read_file", {"source": path.name, "start": max(count - 10, 1)}),
            ("read_log", {"level": "error"}),
        ]:
            if name in tools:
                lines = [found.line for found in tools[name](**arguments).evidence if found.line]
                report(f"{name}, reaching line {max(lines, default=0):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path, nargs="?")
    log = parser.parse_args().log
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DEPONE_INDEX_DIR=f"{scratch}/index", DEPONE_EMBEDDINGS="0")
        if log:
            asyncio.run(measure(log))
            return
        for megabytes in (100, 1_000):
            write_log(path := Path(scratch, "app.log"), megabytes)
            subprocess.run([sys.executable, __file__, path], check=True)


if __name__ == "__main__":
    main()
