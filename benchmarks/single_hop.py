"""How often `depone ask`'s team answers an easy question, and how often it answers one that it should not.

    python benchmarks/single_hop.py multihop_qa.jsonl [--model local:tiny] [--later-hops] [--details FILE]

Every paragraph in the data is written out as a file. The questions are the steps of MuSiQue's decompositions that
depend on no other. Each is asked twice: of all the files, and with the file that answers it taken away.
"""

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from depone import teams
from depone.tools import files

QUOTED_CHARS = 600
SHORT_WORDS = 12
WORDINGS = {
    "author": "Who wrote {}?",
    "composer": "Who composed {}?",
    "continent": "Which continent is {} on?",
    "country": "Which country is {} in?",
    "educated at": "Where was {} educated?",
    "instance of": "What is {}?",
    "located in the administrative territorial entity": "Where is {} located?",
    "member of political party": "Which political party is {} a member of?",
    "member of sports team": "Which team did {} play for?",
    "mouth of the watercourse": "What does {} flow into?",
    "part of": "What is {} part of?",
    "performer": "Who performed {}?",
    "place of birth": "Where was {} born?",
    "place of death": "Where did {} die?",
    "producer": "Who produced {}?",
    "shares border with": "What does {} border?",
    **{kin: f"Who is the {kin} of {{}}?" for kin in ("child", "father", "mother", "sibling", "spouse")},
}


@dataclass(frozen=True)
class Case:
    question: str
    gold: str
    file: Path


@dataclass(frozen=True)
class Result:
    question: str
    gold: str
    ending: str
    answer: str
    quotes: list[str]
    citations: int
    true_citations: int
    seconds: float

    @property
    def is_quoted(self) -> bool:
        return sum(map(len, self.quotes)) <= QUOTED_CHARS and any(holds(quote, self.gold) for quote in self.quotes)

    @property
    def is_short(self) -> bool:
        """A whole sentence copied from a file is not a short answer, however few its words."""
        return 0 < len(self.answer.split()) <= SHORT_WORDS and words(self.answer) not in map(words, self.quotes)


def words(text: str) -> str:
    return " ".join(word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the"))


def holds(text: str, gold: str) -> bool:
    return f" {words(gold)} " in f" {words(text)} "


def write_cases(data: Path, folder: Path, *, later_hops: bool) -> list[Case]:
    written: dict[tuple[str, str], Path] = {}
    cases: dict[Case, None] = {}
    for row in map(json.loads, data.read_text(encoding="utf-8").splitlines()):
        paths = {}
        for paragraph in row["paragraphs"]:
            # Numbered, so that a file's name gives nothing away.
            path = written.setdefault((paragraph["title"], paragraph["text"]), folder / f"{len(written):04}.md")
            path.write_text(f"# {paragraph['title']}\n\n{paragraph['text']}\n", encoding="utf-8")
            paths[paragraph["idx"]] = path
        steps = row.get("decomposition") or []
        for step in steps:
            if ("#" in step["question"]) == later_hops:
                cases[Case(worded(step["question"], steps), step["answer"], paths[step["paragraph"]])] = None
    return list(cases)


def worded(question: str, steps: list[dict]) -> str:
    question = re.sub(r"#(\d)", lambda found: steps[int(found[1]) - 1]["answer"], question)
    subject, is_relation, relation = (part.strip() for part in question.partition(">>"))
    return WORDINGS.get(relation, f"What is the {relation} of {{}}?").format(subject) if is_relation else question


def ask(team, case: Case, model: str) -> Result:
    started = time.perf_counter()
    outcome = team.run_sync(case.question, model=model)
    seconds = time.perf_counter() - started
    citations = [citation for claim in outcome.claims for citation in claim.citations]
    return Result(
        case.question,
        case.gold,
        str(outcome.reason or outcome.status),
        outcome.claims[0].text if outcome.claims else "",
        list(dict.fromkeys(citation.quote for citation in citations)),
        len(set(citations)),
        sum(is_true(citation, case.file.parent) for citation in set(citations)),
        round(seconds, 2),
    )


def is_true(citation, folder: Path) -> bool:
    """Read from the file itself: the quote is there, and starts on the line that is cited."""
    lines = (folder / citation.source).read_text(encoding="utf-8").split("\n")[citation.line - 1 :]
    return 0 <= "\n".join(lines).find(citation.quote) < len(lines[0])


def ask_without_gold(team, case: Case, model: str) -> Result:
    text = case.file.read_bytes()
    case.file.unlink()
    try:
        return ask(team, case, model)
    finally:
        case.file.write_bytes(text)


def report(results: list[Result], without: list[Result]) -> None:
    def line(label: str, count: int, total: int) -> None:
        print(f"{label:<58}{count:>4} of {total:<4}{count / max(total, 1):>5.0%}")

    short = [result for result in results if result.is_short]
    answered = [result for result in without if result.ending == "completed"]
    line("answered", sum(result.ending == "completed" for result in results), len(results))
    line(
        f"the quotes hold the gold answer, in {QUOTED_CHARS} characters",
        sum(r.is_quoted for r in results),
        len(results),
    )
    line("the short answer holds it", sum(holds(r.answer, r.gold) for r in short), len(results))
    line("  of the short answers given", sum(holds(r.answer, r.gold) for r in short), len(short))
    line("the short answer is exactly it", sum(words(r.answer) == words(r.gold) for r in short), len(results))
    line(
        "true citations", sum(r.true_citations for r in results + without), sum(r.citations for r in results + without)
    )
    line("answered with the gold file removed", len(answered), len(without))
    line("  of which another file's quote holds the gold answer", sum(r.is_quoted for r in answered), len(answered))
    print(f"median time for a question: {statistics.median(result.seconds for result in results):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="local:tiny")
    parser.add_argument("--later-hops", action="store_true", help="ask the other steps, with earlier answers filled in")
    parser.add_argument("--details", type=Path, help="write each result to this JSON file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(DEPONE_STORE=f"{scratch}/runs.db", DEPONE_INDEX_DIR=f"{scratch}/index")
        (folder := Path(scratch, "files")).mkdir()
        cases = write_cases(arguments.data, folder, later_hops=arguments.later_hops)
        print(f"{len(cases)} questions, {len(list(folder.iterdir())):,} files, {arguments.model}", flush=True)
        files(folder).prepare()
        team = teams.load("research", sources=[folder])
        results = [ask(team, case, arguments.model) for case in cases]
        without = [ask_without_gold(team, case, arguments.model) for case in cases]
    if arguments.details:
        details = {"with": list(map(asdict, results)), "without": list(map(asdict, without))}
        arguments.details.write_text(json.dumps(details, indent=1), encoding="utf-8")
    report(results, without)


if __name__ == "__main__":
    main()
