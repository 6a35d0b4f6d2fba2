"""Supporting-paragraph recall of `files(...).search` on multi-hop questions.

    python benchmarks/search_recall.py multihop_qa.jsonl

Every question's paragraphs are written to one folder, a file each, so each question is searched against all of them.
Rows need `question`, `paragraphs` (each with `idx`, `title` and `text`) and `supporting_paragraphs`.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from depone.tools import Files, files


def write_corpus(rows: list[dict], folder: Path) -> dict[tuple[str, str], str]:
    names: dict[tuple[str, str], str] = {}
    for paragraph in (paragraph for row in rows for paragraph in row["paragraphs"]):
        key = paragraph["title"], paragraph["text"]
        if key not in names:
            names[key] = f"{len(names):05}.md"
            (folder / names[key]).write_text(f"# {key[0]}\n\n{key[1]}\n", encoding="utf-8")
    return names


def report(label: str, sources: Files, rows: list[dict], names: dict[tuple[str, str], str], k: int) -> None:
    recalls: dict[str, list[float]] = {}
    for row in rows:
        gold = {names[p["title"], p["text"]] for p in row["paragraphs"] if p["idx"] in row["supporting_paragraphs"]}
        found = {passage.source for passage in sources.search(row["question"], k)}
        for group in ("all", row.get("dataset", "all")):
            recalls.setdefault(group, []).append(len(gold & found) / len(gold))
    print(f"{label}: recall@{k}", ", ".join(f"{name} {statistics.mean(r):.1%}" for name, r in recalls.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-k", type=int, default=5)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.data.read_text(encoding="utf-8").split("\n") if line.strip()]
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as index:
        names = write_corpus(rows, Path(corpus))
        print(f"{len(rows)} questions, {len(names):,} paragraphs")
        os.environ.update(DEPONE_INDEX_DIR=index, DEPONE_EMBEDDINGS="0")
        report("keywords only", files(corpus), rows, names, arguments.k)
        os.environ["DEPONE_EMBEDDINGS"] = "1"
        sources = files(corpus)
        report("from a cold start, while embedding", sources, rows, names, arguments.k)
        started = time.perf_counter()
        sources.prepare(print)
        print(f"embedding the rest took {time.perf_counter() - started:.0f} s")
        report("fully embedded", sources, rows, names, arguments.k)


if __name__ == "__main__":
    main()
