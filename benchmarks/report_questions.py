"""How often `depone ask`'s team answers a question about one part of an annual report, and how often it is wrong.

    python benchmarks/report_questions.py financial_tables.json [--format md] [--half held-out] [--limit 30]

The data is a list of TAT-QA records. Each is written as one file, with its paragraphs and its table, and is asked those
of its questions whose answer is one span. Records at even positions were used to develop guided mode. The rest were
held out.

A run that does not complete has abstained. Any other is right or wrong, by the first claim of its answer:

- Where the gold answer is a figure or a year, the answer must open with it, or be a sentence of prose that holds it.
  A row of several figures is wrong. So is a figure that states another scale than the gold one.
- Any other gold answer must have 70% of its words in the answer, or a word F1 of at least 0.5 with it, or hold every
  word of the answer. The last is for gold answers that copy a whole sentence where a phrase of it would do.
"""

import argparse
import html
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from table_reading import plain_html

from depone import teams

NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
SCALE = re.compile(r"[ )]*(thousand|million|billion)")


def write_report(record: dict, path: Path) -> None:
    """The table follows the paragraph that leads into it, or else the first."""
    paragraphs = [" ".join(paragraph["text"].split()) for paragraph in record["paragraphs"]]
    at = next((at for at, text in enumerate(paragraphs) if text.endswith(":")), 0) + 1
    table = record["table"]["table"]
    if path.suffix == ".md":
        rows = [f"| {' | '.join(row)} |" for row in table]
        rows.insert(1, "|" + "---|" * len(table[0]))
        path.write_text("\n\n".join([*paragraphs[:at], "\n".join(rows), *paragraphs[at:]]) + "\n", encoding="utf-8")
        return
    head, _, grid = plain_html(table).split("\n", 2)
    tagged = [f"<p>{html.escape(text)}</p>" for text in paragraphs]
    page = path.with_suffix(".html")
    page.write_text("\n".join([head, *tagged[:at], grid, *tagged[at:]]), encoding="utf-8")
    if path.suffix == ".pdf":
        flags = ["--headless", "--no-sandbox", "--no-pdf-header-footer", f"--print-to-pdf={path}"]
        subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
        page.unlink()


def words(text: str) -> Counter:
    found = re.findall(r"\d[\d,.]*\d|\w+", text.casefold())
    return Counter(word.replace(",", "") for word in found if word not in ("a", "an", "the"))


def is_right(answer: str, is_cell: bool, question: dict) -> bool:
    gold = question["answer"][0]
    if len(numbers := NUMBER.findall(gold)) == 1 and len(re.findall(r"[A-Za-z]+", gold)) <= 1:
        stated = list(NUMBER.finditer(answer))
        if is_cell:
            stated = [] if ";" in answer or "|" in answer else stated[:1]
        for found in stated:
            scale = SCALE.match(answer, found.end())
            is_same = float(found[0].replace(",", "")) == float(numbers[0].replace(",", ""))
            if is_same and not (scale and question["scale"] and scale[1] not in f"{question['scale']} {gold}"):
                return True
        return False
    said, wanted = words(answer), words(gold)
    shared = (said & wanted).total()
    return shared >= 0.7 * wanted.total() or shared == said.total() or 4 * shared >= said.total() + wanted.total()


def ask(team, question: dict, model: str) -> dict:
    outcome = team.run_sync(question["question"], model=model)
    result = {"question": question["question"], "gold": question["answer"][0], "from": question["answer_from"]}
    if outcome.status != "completed":
        return {**result, "verdict": "abstained", "answer": f"{outcome.reason}: {outcome.detail}"}
    claim = outcome.claims[0]
    verdict = "right" if is_right(claim.text, "|" in claim.citations[0].quote, question) else "wrong"
    return {**result, "verdict": verdict, "answer": claim.text}


def report(label: str, results: list[dict]) -> None:
    counts = Counter(result["verdict"] for result in results)
    shares = (
        f"{counts[name]:>4} {name} ({counts[name] / len(results):.1%})" for name in ("right", "wrong", "abstained")
    )
    print(f"{label:<12}{len(results):>4} questions:", *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="local:tiny")
    parser.add_argument("--format", choices=["md", "html", "pdf"], default="md", help="pdf needs Chromium")
    parser.add_argument("--half", choices=["development", "held-out"], default="held-out")
    parser.add_argument("--limit", type=int, help="use only this many reports")
    parser.add_argument("--details", type=Path, help="write each result to this JSON file")
    arguments = parser.parse_args()
    records = json.loads(arguments.data.read_text(encoding="utf-8"))[arguments.half == "held-out" :: 2]
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DEPONE_STORE=f"{scratch}/runs.db", DEPONE_INDEX_DIR=f"{scratch}/index")
        for number, record in enumerate(records[: arguments.limit]):
            (folder := Path(scratch, str(number))).mkdir()
            write_report(record, folder / f"report.{arguments.format}")
            team = teams.load("research", sources=[folder])
            results += [
                ask(team, each, arguments.model) for each in record["questions"] if each["answer_type"] == "span"
            ]
            if arguments.details:
                arguments.details.write_text(json.dumps(results, indent=1), encoding="utf-8")
    report("all", results)
    for origin in sorted({result["from"] for result in results}):
        report(origin, [result for result in results if result["from"] == origin])


if __name__ == "__main__":
    main()
