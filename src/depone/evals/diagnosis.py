"""Find common team failures in a run's journal, without calling a model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from depone import Reason
from depone.core.encoding import Json, digest, shorten
from depone.core.records import Kind, parent_of
from depone.evals.words import is_negated, names_a_fix, overlap, plain_claims, prose, stems
from depone.store.store import RUNNING, Store
from depone.store.trace import Span, Trace

FLOOD_TOKENS = 50_000
_EMPTY_SEARCHES = 3
_SUPPORTED = 0.25
"""A claim is reported as unsupported if less than this share of its words are in its quotes."""
_DRIFT = 0.4
_DUPLICATED = 0.8
_KEPT = 0.6


@dataclass(frozen=True, slots=True)
class Finding:
    """One likely problem in a run. docs/evaluation.md lists the kinds."""

    kind: str
    path: str
    """The step at which the problem shows, as a key of the trace's `spans`."""
    detail: str


def diagnose(trace: Trace, *, is_running: bool = False) -> list[Finding]:
    """Return the findings in the order of the run's steps. A healthy run has none.

    While the run `is_running`, a write without a result may simply be in progress.
    """
    agents = [span for span in trace.spans.values() if span.kind == "agent"]
    findings = [finding for agent in agents for detect in _AGENT_DETECTORS for finding in detect(agent)]
    findings += [finding for detect in _RUN_DETECTORS for finding in detect(trace, agents)]
    findings += _unknown_effects(trace, is_running)
    return sorted(findings, key=lambda finding: trace.spans[finding.path].number)


async def diagnose_stored(store: Store, trace: Trace) -> list[Finding]:
    """Diagnose a run whose process may still be alive."""
    return diagnose(trace, is_running=await store.state(await store.get(trace.run_id)) == RUNNING)


def _unknown_effects(trace: Trace, is_running: bool) -> Iterator[Finding]:
    for path, intent in trace.index.open_intents().items():
        if not is_running or any(child.reason == Reason.UNKNOWN_EFFECT for child in trace.spans[path].children):
            detail = (
                f"{intent['tool']} started, but its result was never recorded. It may or may not have taken effect."
            )
            yield Finding("unknown_effect", path, detail)


def _tool_loop(agent: Span) -> Iterator[Finding]:
    calls = _calls(agent)
    if calls and agent.reason in (Reason.REPEATED_ACTION, Reason.NO_PROGRESS, Reason.INVALID_TOOL):
        yield Finding("tool_loop", calls[-1].path, f'"{agent.name}" was stopped in a loop. {agent.detail}')
        return
    made: set[str] = set()
    read: set[str] = set()
    repeats = 0
    empty_steps: set[str] = set()
    for call in calls:
        result, key = _result(call), _identity(call)
        repeats += bool(result) and key in made
        made.add(key)
        found = {digest(passage) for passage in result.get("evidence", ())}
        step = call.path.rpartition(".")[0]
        empty_steps = empty_steps | {step} if "evidence" in result and found <= read else set()
        read |= found
        if repeats > 1:
            yield Finding("tool_loop", call.path, f'"{agent.name}" kept repeating calls that gave the same results.')
            return
        if len(empty_steps) >= _EMPTY_SEARCHES:
            detail = f'"{agent.name}" searched {len(empty_steps)} times in a row and found nothing new.'
            yield Finding("tool_loop", call.path, detail)
            return


def _unsupported_citations(agent: Span) -> Iterator[Finding]:
    for step in agent.children:
        note = (step.body(Kind.NOTE) or {}).get("text", "")
        if refused := [line.removeprefix("- ") for line in note.splitlines() if line.startswith('- Claim "')]:
            yield Finding("unsupported_citation", step.path, f'Code refused a reply of "{agent.name}". {refused[0]}')
    for claim in plain_claims(_output(agent)):
        if not claim.get("calculations") and _support(claim) < _SUPPORTED:
            detail = f'The claim "{_short(claim["text"])}" has almost no words in common with what it quotes.'
            yield Finding("unsupported_citation", agent.path, detail)


def _flooded_context(agent: Span) -> Iterator[Finding]:
    if agent.reason == Reason.CONTEXT_LIMIT:
        yield Finding("flooded_context", agent.path, f'"{agent.name}" outgrew its context window.')
        return
    for step in agent.children:
        tokens = (step.body(Kind.REPLY) or {}).get("usage", {}).get("input_tokens", 0)
        if tokens >= FLOOD_TOKENS:
            yield Finding("flooded_context", step.path, f'"{agent.name}" had {tokens:,} tokens to read in one call.')
            return
        result = _result(step)
        if result.get("artifacts") and isinstance(result["value"], str):
            detail = f'{step.name} returned more than "{agent.name}" could be shown, so most of it was set aside.'
            yield Finding("flooded_context", step.path, detail)
            return


def _unactionable_critic(agent: Span) -> Iterator[Finding]:
    verdict = _output(agent)
    if _is_verdict(verdict) and not verdict["approved"]:
        defects = [defect if isinstance(defect, dict) else {} for defect in verdict["defects"]]
        if not any(names_a_fix(prose(d.get("sentence")), prose(d.get("fix")), _task(agent)) for d in defects):
            detail = f'"{agent.name}" rejected the draft without pointing at a sentence and naming a fix.'
            yield Finding("unactionable_critic", agent.path, detail)
    elif agent.reason == Reason.INVALID_OUTPUT and "a rejection must list" in agent.detail:
        yield Finding("unactionable_critic", agent.path, f'"{agent.name}" kept rejecting the draft with no defect.')


def _drifting_citations(trace: Trace, agents: Sequence[Span]) -> Iterator[Finding]:
    first: dict[tuple[str, str], tuple[Span, Json]] = {}
    for agent in sorted((agent for agent in agents if agent.ended), key=lambda agent: agent.records[-1].seq):
        for claim in plain_claims(_output(agent)):
            earlier = [first.setdefault(quote, (agent, claim)) for quote in _quotes(claim)]
            for author, original in earlier:
                if author.name == agent.name or len(earlier) > 1:
                    continue
                quoted = is_negated(_quoted(claim))
                flipped = is_negated(original["text"]) == quoted != is_negated(claim["text"])
                if (flipped and overlap(claim["text"], original["text"]) >= _DUPLICATED) or (
                    _support(original) - _support(claim) >= _DRIFT and _support(claim) < 1 - _DRIFT
                ):
                    detail = (
                        f'A quote that "{author.name}" gave for "{_short(original["text"])}" '
                        f'is now cited for "{_short(claim["text"])}".'
                    )
                    yield Finding("drifting_citation", agent.path, detail)


def _missing_evidence(trace: Trace, agents: Sequence[Span]) -> Iterator[Finding]:
    if trace.root.status != "completed":
        return
    results = [(span, _result(span)) for span in trace.spans.values() if span.kind == "tool"]
    empty = [span for span, result in results if result.get("evidence") == [] or "error" in result]
    given = any(_opening(agent).get("evidence") for agent in agents)
    if empty and len(empty) == len(results) and not given:
        detail = "The run completed with an answer, though every tool call failed or found nothing."
        yield Finding("missing_evidence", empty[-1].path, detail)
    if any(not claim.get("checks") for claim in plain_claims(_output(trace.root))):
        yield Finding("missing_evidence", "", "The output holds a claim that never passed a citation check.")
    retried = {(agent.name, _task(agent)) for agent in agents if agent.status == "completed"}
    for agent in agents:
        if agent.reason not in (None, Reason.CANCELLED) and (agent.name, _task(agent)) not in retried:
            detail = f'The run completed without the full report of "{agent.name}", which ended as {agent.reason}.'
            yield Finding("missing_evidence", agent.path, detail)


def _duplicated_work(trace: Trace, agents: Sequence[Span]) -> Iterator[Finding]:
    """Find an agent that repeats another's tool calls and reaches the same output."""
    first: dict[str, Span] = {}
    for agent in agents:
        calls = {_identity(call) for call in _calls(agent) if _result(call) and "error" not in _result(call)}
        owners = Counter(first.setdefault(call, agent) for call in sorted(calls))
        quotes = _all_quotes(agent)
        for other, count in owners.most_common(1):
            if other is agent or count < _DUPLICATED * len(calls) or _handed_off(other):
                continue
            if quotes:
                is_same = len(quotes & _all_quotes(other)) >= _DUPLICATED * len(quotes)
            else:
                is_same = count > 1 or overlap(prose(_output(agent)), prose(_output(other))) >= _DUPLICATED
            if is_same:
                detail = f'{count} of the {len(calls)} tool calls of "{agent.name}" repeat those of "{other.name}"'
                yield Finding("duplicated_work", agent.path, f"{detail} (step {other.number}).")


def _dropped_findings(trace: Trace, agents: Sequence[Span]) -> Iterator[Finding]:
    readers: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
    for agent in agents:
        if agent.status == "completed" and not _handed_off(agent) and not _is_verdict(_output(agent)):
            reports = [result for result in map(_result, _calls(agent)) if result.get("nested")]
            for passage in (passage for body in (_opening(agent), *reports) for passage in body.get("evidence", ())):
                readers[passage["source"], passage["text"]].append(agent)
    cited = {agent: _all_quotes(agent) for agent in agents}
    said = {agent: stems(prose(_output(agent))) for agent in agents}
    for worker in agents:
        handed: list[Json] = []
        dropped: list[tuple[Json, Span]] = []
        for claim in plain_claims(_output(worker)):
            leads = [lead for quote in _quotes(claim) for lead in readers[quote] if _follows(lead, worker)]
            wanted = stems(claim["text"])
            if leads:
                handed.append(claim)
                if not any(_quotes(claim) & cited[x] or len(wanted & said[x]) >= _KEPT * len(wanted) for x in leads):
                    dropped.append((claim, leads[-1]))
        if len(dropped) > len(handed) / 2:
            claim, lead = dropped[0]
            detail = f'"{lead.name}" left out {len(dropped)} of the {len(handed)} findings of "{worker.name}"'
            yield Finding("dropped_finding", lead.path, f'{detail}, such as "{_short(claim["text"])}".')


def _ping_pong(trace: Trace, agents: Sequence[Span]) -> Iterator[Finding]:
    chains: defaultdict[str, list[Span]] = defaultdict(list)
    for agent in agents:
        chain = chains[parent_of(agent.path)]
        if not _handed_off(agent):
            chain.clear()
            continue
        chain.append(agent)
        names = [link.name for link in chain]
        if len(names) == len(set(names)) + 1 and names.count(agent.name) > 1:
            detail = f"The task went in a circle without an answer: {', then '.join(names)}, which handed it off again."
            yield Finding("handoff_ping_pong", agent.path, detail)


_AGENT_DETECTORS = (_tool_loop, _unsupported_citations, _flooded_context, _unactionable_critic)
_RUN_DETECTORS = (_drifting_citations, _missing_evidence, _duplicated_work, _dropped_findings, _ping_pong)


def _calls(agent: Span) -> list[Span]:
    return [child for child in agent.children if child.kind == "tool"]


def _result(call: Span) -> Json:
    return call.body(Kind.RESULT) or {}


def _identity(call: Span) -> str:
    """Hash a call with its result, so that polling, or one search of two folders, does not count as a repeat."""
    return digest([call.name, call.arguments, _result(call).get("value")])


def _output(span: Span) -> Any:
    return (span.body(Kind.OUTCOME) or {}).get("output")


def _opening(agent: Span) -> Json:
    return dict((agent.body(Kind.AGENT) or {}).get("opening", {}))


def _task(agent: Span) -> str:
    return str(_opening(agent).get("content", ""))


def _handed_off(agent: Span) -> bool:
    return bool((agent.body(Kind.OUTCOME) or {}).get("final"))


def _is_verdict(output: Any) -> bool:
    return isinstance(output, dict) and "approved" in output and isinstance(output.get("defects"), list)


def _follows(lead: Span, worker: Span) -> bool:
    return lead.name != worker.name and (lead.ended or 0) >= (worker.ended or 0)


def _quotes(claim: Json) -> set[tuple[str, str]]:
    return {(prose(c.get("source")), prose(c.get("quote"))) for c in claim["citations"] if isinstance(c, dict)}


def _all_quotes(agent: Span) -> set[tuple[str, str]]:
    return {quote for claim in plain_claims(_output(agent)) for quote in _quotes(claim)}


def _quoted(claim: Json) -> str:
    return " ".join(f"{source} {quote}" for source, quote in _quotes(claim))


def _support(claim: Json) -> float:
    return overlap(claim["text"], _quoted(claim))


def _short(text: str) -> str:
    return shorten(text, 80)
