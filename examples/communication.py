"""The three ways to communicate, joined.

A coordinator mails a typed request to a search agent. That stores its findings as artifacts, lists them on the
blackboard, and publishes `findings_ready`. The event wakes a synthesis agent, whose summary and references go back.
"""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from depone import Agent, Artifact, Claim, Envelope, Run, team
from depone.tools import files


class SearchRequest(BaseModel):
    question: str


class FindingsReady(BaseModel):
    version: int
    artifact_ids: list[str]


class Synthesis(BaseModel):
    summary: str
    references: list[str]


handbook = files(Path(__file__).parent / "handbook")
searcher = Agent("search", "Find the facts that answer the question.", tools=[handbook], output=list[Claim])
synthesiser = Agent("synthesis", "Sum up the findings in two sentences. Read one if its summary is not enough.")


async def search(run: Run) -> None:
    request = await run.mail.box("search", SearchRequest).receive()
    claims = (await run.ask(searcher, request.body.question)).unwrap()
    artifacts = [await run.artifacts.put(claim, summary=claim.text) for claim in claims]
    entry = await run.board.write("findings", artifacts)
    ready = FindingsReady(version=entry.version, artifact_ids=[artifact.id for artifact in artifacts])
    await run.events.topic("findings_ready", FindingsReady).publish(ready, sender="search", cause=request)


async def synthesise(run: Run, event: Envelope[FindingsReady]) -> None:
    findings = (await run.board.history("findings", list[Artifact]))[event.body.version - 1].value
    request, *_ = await run.mail.chain(event)
    summary = (await run.ask(synthesiser, request.body["question"], given=findings)).unwrap()
    result = Synthesis(summary=summary, references=[artifact.uri for artifact in findings])
    await run.mail.box("synthesis").send(run.mail.box("coordinator", Synthesis), result, cause=event)


@team
async def coordinate(run: Run, question: str) -> str:
    coordinator = run.mail.box("coordinator", Synthesis)
    await coordinator.send(run.mail.box("search", SearchRequest), SearchRequest(question=question))
    ready = run.events.topic("findings_ready", FindingsReady)
    _, (handled,) = await asyncio.gather(search(run), ready.subscribe(synthesise, group="synthesis", limit=1))
    handled.unwrap()
    result = await coordinator.receive()
    steps = [f"{envelope.sender} -> {envelope.recipient}" for envelope in await run.mail.chain(result)]
    return "\n".join([result.body.summary, *result.body.references, *steps])


if __name__ == "__main__":
    outcome = coordinate.run_sync("How long do refunds take?")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    print(outcome.output)
