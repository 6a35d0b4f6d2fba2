"""How the checks judge sentences that were written freely about real documents, and their false twins.

    python -m benchmarks.claims.sentences FOLDER

The folder holds `filings/` and `documents/`. The sentences are in sentences.txt, and are model-labelled.
"""

import argparse
from collections import Counter
from pathlib import Path

from depone import Claim, Evidence
from depone.documents.pdf import page_blocks
from depone.documents.readers.formats import read_blocks
from depone.evidence.check import check_claims
from depone.tools import calculator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tried, right = Counter(), Counter()
    read: list[Evidence] = []
    for group in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").split("\n\n"):
        citations, calculations = [], []
        for mark, _, text in (line.partition(" ") for line in group.splitlines()):
            if mark == "@":
                name, _, page = text.partition(", ")
                blocks = page_blocks(folder / name, int(page)) if page else read_blocks(folder / name)
                read = [block.evidence(Path(name).name) for block in blocks]
            elif mark == ">":
                citations.append({"source": read[0].source, "quote": text})
            elif mark == "=":
                calculations += calculator.function(text).evidence
            elif mark in "+-":
                (verdict,) = check_claims(Claim(text=text, citations=citations), [*read, *calculations]).verdicts
                is_right = (mark == "-") == bool(verdict.faults)
                tried[mark] += 1
                right[mark] += is_right
                if not is_right:
                    print(
                        f"refused: {verdict.problem}" if mark == "+" else f"accepted: {text} {verdict.claim.unverified}"
                    )
    print(f"{right['+']} of {tried['+']} true sentences accepted, {right['-']} of {tried['-']} false twins refused")


if __name__ == "__main__":
    main()
