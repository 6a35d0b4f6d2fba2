"""Whether real tool schemas give valid requests on every wire, and their arguments reach the tool unchanged.

    python -m benchmarks.tool_schemas tool_calls.jsonl

Rows need `tool`, `messages` and `example_arguments`. A scripted server makes each call, whole and streamed, so this
measures the wires and not a model. Requests are held to the types of the `openai` and `anthropic` SDKs.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path

from depone import Agent, Tool
from depone.models import build_model
from depone.testing import ScriptedServer, call
from tests.models.contracts import check_request


async def check(row: dict, name: str, *, streamed: bool, store: Path) -> None:
    spec, arguments, received = row["tool"], row["example_arguments"], []
    tool = Tool.from_schema(
        spec["name"], spec["description"], spec["parameters"], lambda **given: received.append(given), effect="read"
    )
    agent, task = Agent("caller", "Use the tool.", tools=[tool]), row["messages"][-1]["content"]
    with ScriptedServer([lambda request: call(request.tools[0].name, **arguments), "Done."]) as server:
        options = {"model": build_model(name, base_url=server.url, api_key="scripted"), "store": store}
        if streamed:
            async for _ in agent.stream(task, **options):
                pass
        else:
            await agent.run(task, **options)
    for body in server.bodies:
        check_request(body)
    assert server.requests[0].tools[0].parameters == spec["parameters"], "the schema was changed"
    # As text, because 1 and 1.0 and True are equal in Python.
    assert json.dumps(received) == json.dumps([arguments]), server.requests[1].messages[-1].content


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    rows = [json.loads(line) for line in parser.parse_args().data.read_text(encoding="utf-8").splitlines()]
    all_passed = True
    with tempfile.TemporaryDirectory() as folder:
        for name in ("chat:scripted", "openai:scripted", "anthropic:scripted"):
            for streamed in (False, True):
                passed = 0
                for row in rows:
                    try:
                        await check(row, name, streamed=streamed, store=Path(folder, "runs.db"))
                        passed += 1
                    except AssertionError as error:
                        print(f"  {row['tool']['name']}: {error}", file=sys.stderr)
                print(f"{name:20} {'streamed' if streamed else 'whole':9} {passed} of {len(rows)}")
                all_passed &= passed == len(rows)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
