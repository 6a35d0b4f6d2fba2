"""Time and memory to index a large folder, to be ready a second time, and to search it.

    python benchmarks/search_scale.py [FOLDER]

With no folder it writes 10,000 files of 10 kB, whose words follow Zipf's law. Each run is a process of its own, timed
from before Depone is imported. Queries are six words in a row from the files.
Set DEPONE_EMBEDDINGS=0 for keywords only.
"""

import argparse
import asyncio
import itertools
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write_corpus(folder: Path, count: int) -> None:
    rng = random.Random(0)
    syllables = [a + b for a in "bcdfgklmnprstvz" for b in "aeiou"]
    words = list(dict.fromkeys("".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(120_000)))
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(count):
        paragraphs = (" ".join(rng.choices(words, cum_weights=weights, k=70)) + "." for _ in range(20))
        path = folder / f"part{number // 100}" / f"note{number}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"# Note {number}\n\n" + "\n\n".join(paragraphs)[:10_000] + "\n")


async def measure(folder: Path, label: str) -> None:
    started = time.perf_counter()
    from depone.tools import files

    sources = files(folder)
    async with sources.open(print) as tools:
        ready = time.perf_counter() - started
        ready_cpu, cpu = time.process_time(), []
        search = next(tool for tool in tools if tool.name == "search")
        rng, paths, times = random.Random(0), list(sources.paths().values()), []
        for path in rng.choices(paths, k=200):
            words = path.read_text(errors="replace").split()
            start = rng.randrange(max(len(words) - 6, 1))
            started, started_cpu = time.perf_counter(), time.thread_time()
            search(" ".join(words[start : start + 6]))
            cpu.append((time.thread_time() - started_cpu) * 1000)
            times.append((time.perf_counter() - started) * 1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{label}: {len(paths):,} files, {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB;"
        f" ready in {ready:.2f} s; peak memory {peak:.0f} MB; search median {statistics.median(times):.0f} ms,"
        f" 95th percentile {statistics.quantiles(times, n=20)[-1]:.0f} ms, slowest {max(times):.0f} ms\n"
        f"  CPU time: ready {ready_cpu:.2f} s; search median {statistics.median(cpu):.0f} ms, slowest {max(cpu):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        asyncio.run(measure(arguments.folder, arguments.measure))
        return
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as index:
        if arguments.folder is None:
            write_corpus(Path(corpus), arguments.files)
        for label in ("first run", "second run"):
            command = [sys.executable, __file__, arguments.folder or corpus, "--measure", label]
            subprocess.run(command, env={**os.environ, "DEPONE_INDEX_DIR": index}, check=True)
        print(f"index: {sum(path.stat().st_size for path in Path(index).iterdir()) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
