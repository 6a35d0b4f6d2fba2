"""Public data as cases, and `depone compare` or `depone calibrate` on them.

    python benchmarks/quality.py DATA questions --model openai:gpt-5 --max-total-cost 20

SET is one of:
    questions   multihop_qa.jsonl: the research team, on each question's own paragraphs
    grounding   grounding.jsonl: the research team's critic, on summaries that people labelled
    incidents   incidents.jsonl: the incident team, on measured metrics and a call graph
    intents     intents.jsonl: a classifier and a second opinion, on support messages

Any other option goes to depone. The cases are written under --folder, and the same command goes on where it stopped.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from depone.core.folders import cache_folder

OUT_OF_SCOPE = "out_of_scope"

INTENTS_TEAM = """\
from typing import Literal

from pydantic import BaseModel

from depone import Agent, Run, team


class Label(BaseModel):
    intent: Literal[{labels}]


classifier = Agent("classifier", "Name the intent of a message to a bank. If none fits, it is {other}.", output=Label)
checker = Agent("checker", "Weigh a proposed intent against the closest others, and give the best.", output=Label)


@team
async def intents(run: Run, message: str) -> Label:
    proposed = await run.ask(classifier, message)
    return (await run.ask(checker, message, given={{"proposed": proposed}})).unwrap()
"""


def questions(data, folder, limit):
    def case(row):
        sources = Path("sources", row["id"])
        (folder / sources).mkdir(parents=True, exist_ok=True)
        for paragraph in row["paragraphs"]:
            name = re.sub(r"\W+", "-", paragraph["title"]).strip("-")[:60]
            text = f"# {paragraph['title']}\n\n{paragraph['text']}\n"
            (folder / sources / f"{paragraph['idx']}-{name}.md").write_text(text, encoding="utf-8")
        answers = [row["answer"], *row["aliases"]]
        return {"id": row["id"], "task": row["question"].strip(), "expected": answers, "sources": [str(sources)]}

    cases = write(folder / "questions.jsonl", map(case, read(data / "multihop_qa.jsonl", limit)))
    return ["compare", "research", "--cases", cases, "--scorer", "contains", "--html", folder / "questions.html"]


def grounding(data, folder, limit):
    rows = read(data / "grounding.jsonl", limit)
    drafts = ({"source": row["source"], "draft": row["text"], "good": row["grounded"]} for row in rows)
    return ["calibrate", "research", "--drafts", write(folder / "grounding.jsonl", drafts)]


def incidents(data, folder, limit):
    def case(row):
        sources = Path("sources", row["id"])
        (folder / sources).mkdir(parents=True, exist_ok=True)
        for field, name in (("metrics", "incident.csv"), ("normal", "normal.csv"), ("graph", "calls.csv")):
            shutil.copyfile(data / row[field], folder / sources / name)
        alert = row["alert"]
        task = (
            f"An alert fired on the {alert['agg']} {alert['metric']} of {alert['node']}, at Unix time "
            f"{alert['timestamp']} ({datetime.fromtimestamp(alert['timestamp'], UTC):%Y-%m-%d %H:%M} UTC). "
            "As the cause, name the one component at the root of it, exactly as the files spell it, and no other."
        )
        return {"id": row["id"], "task": task, "expected": {"cause": row["root_cause"]}, "sources": [str(sources)]}

    cases = write(folder / "incidents.jsonl", map(case, read(data / "incidents.jsonl", limit)))
    return ["compare", "incident", "--cases", cases, "--scorer", "contains", "--html", folder / "incidents.html"]


def intents(data, folder, limit):
    labels = [label.lower() for label in json.loads((data / "intent_labels.json").read_text(encoding="utf-8"))]
    listed = ", ".join(map(repr, dict.fromkeys([*labels, OUT_OF_SCOPE])))
    (folder / "intents.py").write_text(INTENTS_TEAM.format(labels=listed, other=OUT_OF_SCOPE), encoding="utf-8")
    cases = (
        {
            "id": row["id"],
            "task": row["text"],
            "expected": {"intent": row["intent"] if row["in_scope"] else OUT_OF_SCOPE},
        }
        for row in read(data / "intents.jsonl", limit)
    )
    cases = write(folder / "intents.jsonl", cases)
    return ["compare", folder / "intents.py", "--cases", cases, "--html", folder / "intents.html"]


def read(path, limit):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file][:limit]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def main():
    sets = {make.__name__: make for make in (questions, grounding, incidents, intents)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the data")
    parser.add_argument("set", choices=sets, metavar="SET")
    parser.add_argument("--limit", type=int, metavar="N", help="take only the first N")
    parser.add_argument("--folder", type=Path, default=cache_folder() / "cases", help="default: %(default)s")
    arguments, rest = parser.parse_known_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    try:
        command = sets[arguments.set](arguments.data, arguments.folder, arguments.limit)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing")
    sys.exit(subprocess.call([sys.executable, "-m", "depone", *map(str, command), *rest]))


if __name__ == "__main__":
    main()
