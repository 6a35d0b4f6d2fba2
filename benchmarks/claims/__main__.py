"""How many true claims about real financial tables the checks accept, and how many of their false twins they refuse.

    python -m benchmarks.claims financial_tables.json [--half first|second] [--formats md html] [--show KIND]

The data is a list of TAT-QA records. Each is written as a file, in the formats in turn, and read by Depone's readers.
Each claim quotes the rows or sentences that it rests on, and its arithmetic goes through the calculator. A twin is
counted only if its true claim was accepted. The halves are alternate tables.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.claims import tables, wordings
from depone import Claim, Evidence, ToolError
from depone.evidence.check import Verdict, check_claims
from depone.tools import calculator


def cases_of(record: dict, dice: random.Random) -> Iterator[wordings.Case]:
    if not tables.states_its_scale(record):
        return
    rows = list(tables.series(record))
    for cells in dice.sample(rows, min(len(rows), 3)):
        yield from wordings.about_series(cells, record["table"]["table"][cells[0].row], dice)
    yield from wordings.about_dates(record, dice)
    yield from wordings.about_questions(record, dice)


def verdict_on(text: str, citations: list[dict], evidence: list[Evidence], question: str) -> Verdict:
    return check_claims(Claim(text=text, citations=citations), evidence, question=question).verdicts[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["first", "second"])
    parser.add_argument("--formats", nargs="+", choices=tables.FORMATS, default=tables.FORMATS)
    parser.add_argument("--show", nargs="*", default=[], help='print the misjudged claims of these kinds, or "all"')
    options = parser.parse_args()
    records = list(enumerate(json.loads(options.data.read_text(encoding="utf-8"))))
    tried, right, marked = Counter(), Counter(), Counter()

    def count(key: tuple[bool, str], verdict: Verdict, where: str) -> None:
        is_true, kind = key
        tried[key] += 1
        right[key] += is_true != bool(verdict.faults)
        marked[key] += bool(verdict.claim.unverified)
        if is_true == bool(verdict.faults) and {kind, "all"} & set(options.show):
            said = verdict.problem if is_true else f"{verdict.claim.text} {verdict.claim.unverified}"
            print(f"{'refused' if is_true else 'accepted'}, {kind}, {where}: {said}")
            print(*(f"    {citation.quote[:200]}" for citation in verdict.claim.citations), sep="\n")

    with tempfile.TemporaryDirectory() as folder:
        for number, record in records[options.half == "second" :: 2 if options.half else 1]:
            form = options.formats[number // 2 % len(options.formats)]
            read, where = tables.read_as(record, form, Path(folder)), f"table {number} as {form}"
            for case in cases_of(record, random.Random(number)):
                citations = [tables.quote_of(list(pieces), read) for pieces in case.cited]
                try:
                    evidence = [*read, *(calculator.function(case.expression).evidence if case.expression else ())]
                except ToolError:
                    continue  # The labelled working is not arithmetic.
                if not all(citations):
                    tried[True, "not found in what was read"] += 1
                    continue
                verdict = verdict_on(case.text, citations, evidence, case.question)
                count((True, case.kind), verdict, f"{where} {case.expression}")
                for kind, text in case.twins if not verdict.faults else ():
                    count((False, kind), verdict_on(text, citations, evidence, case.question), where)

    for is_true, title in ((True, "true claims accepted"), (False, "false twins refused")):
        print(f"\n{title}")
        keys = sorted(key for key in tried if key[0] == is_true)
        for name, group in [*((key[1], [key]) for key in keys), ("all", keys)]:
            good, total, doubted = (sum(counter[key] for key in group) for counter in (right, tried, marked))
            print(
                f"  {name:22} {good:5} of {total:5}  {good / total:6.1%}   passed with a note to the critic: {doubted}"
            )


if __name__ == "__main__":
    main()
