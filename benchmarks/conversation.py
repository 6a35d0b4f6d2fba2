"""The CPU for a late turn of a long conversation, beside an early one, and the size of its store.

python benchmarks/conversation.py [--turns 1000]
"""

import argparse
import asyncio
import pydoc_data.topics
import random
import statistics
import tempfile
import time
from pathlib import Path

from depone import Agent, Message, Usage
from depone.models import Model, Reply, Request

WORDS = " ".join(pydoc_data.topics.topics.values()).split()
rng = random.Random(0)


def prose(words: int) -> str:
    """Real English words in a random order, which compress less well than real sentences do."""
    return " ".join(rng.choices(WORDS, k=words))


class Writer(Model):
    name, context_window = "scripted", 8_000

    async def complete(self, request: Request) -> Reply:
        return Reply(Message("assistant", prose(100)), Usage(input_tokens=100, output_tokens=130))


async def main(turns: int) -> None:
    host, model, seconds, text = Agent("host", "Help the customer."), Writer(), [], 0
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(turns):
            message, started = prose(30), time.process_time()
            outcome = await host.run(message, conversation="c-17", model=model, store=Path(folder, "runs.db"))
            seconds.append(time.process_time() - started)
            text += len(message.encode()) + len(outcome.unwrap().encode())
        stored = sum(file.stat().st_size for file in Path(folder).iterdir())
    early, late = statistics.mean(seconds[50:150]), statistics.mean(seconds[-100:])
    print(
        f"CPU a turn: {early * 1e3:.1f} ms around turn 100, {late * 1e3:.1f} ms at the end ({late / early:.2f} times)"
    )
    print(f"store: {stored:,} bytes for {text:,} of text ({stored / text:.2f} times)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000)
    asyncio.run(main(parser.parse_args().turns))
