"""Workers read side by side, and a lead answers from their reports."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from depone import Agent, ConfigError, Outcome, Reason, Run, Team, Usage
from depone.helpers import as_text, estimate_tokens, plain
from depone.patterns.members import Member, assign, reads_files
from depone.patterns.nesting import StepKey, pattern
from depone.patterns.reports import Report, merge, size, trimmed

T = TypeVar("T")

_WORKERS_SHARE = 0.7
_FAILURES_NAMED = 10
_LEAST_ROOM = 250
_TOO_MUCH_INPUT = (Reason.CONTEXT_LIMIT, Reason.TOKEN_BUDGET, Reason.COST_BUDGET)


@pattern
async def fan_out(
    run: Run,
    task: Any,
    *,
    workers: Member | Sequence[Member],
    lead: Agent[T],
    items: Iterable[Any] | None = None,
    concurrency: int = 16,
    max_input_tokens: int = 32_000,
    key: StepKey = None,
) -> Outcome[T]:
    """Every worker does the task, once or for each item, and the lead answers from their reports alone.

    A worker that does not complete is reported as such, with its partial findings. Reports that come to more
    than `max_input_tokens`, or than the lead's model can take, are merged in rounds.
    """
    if concurrency < 1 or max_input_tokens < _LEAST_ROOM:
        raise ConfigError(f"fan_out needs a concurrency of 1 or more, and max_input_tokens of {_LEAST_ROOM} or more.")
    if reads_files(lead):
        raise ConfigError(
            f'The lead "{lead.name}" has file tools, and must answer from the reports alone. Give them to a worker.'
        )
    jobs = _jobs(workers, items)
    if not jobs:
        return Outcome.ended(Reason.MISSING_EVIDENCE, "There were no items to work on.")
    # With a limit, a tight budget finishes some workers. Without, it would start them all and finish none.
    scope, slots = run.scope("workers", share=_WORKERS_SHARE), asyncio.Semaphore(concurrency)

    async def work(label: str, worker: Member, given: dict[str, Any]) -> tuple[str, Outcome[Any]]:
        async with slots:
            return label, await assign(scope, worker, task, given, key=["worker", given])

    results = await asyncio.gather(*(work(*job) for job in jobs))
    if ending := _nothing_to_go_on([outcome for _, outcome in results], lead):
        return ending
    answer = await _conclude(run, task, lead, results, max_input_tokens)
    if lead.cites and not answer.reason and not answer.output:
        return Outcome.ended(Reason.MISSING_EVIDENCE, "Nothing in the workers' reports answers this.")
    return answer


def _jobs(workers: Member | Sequence[Member], items: Iterable[Any] | None) -> list[tuple[str, Member, dict[str, Any]]]:
    members = list(workers) if isinstance(workers, Iterable) else [workers]
    if not members or not all(isinstance(member, Agent | Team) for member in members):
        raise ConfigError(f"fan_out's workers are an agent or a team, or a list of them, not {workers!r}.")
    if items is None:
        return [(member.name, member, {}) for member in members]
    if isinstance(items, str | bytes):
        raise ConfigError("fan_out's items are a list. Put a single item in one.")
    return [
        (f"{member.name}, item {number}: {as_text(plain(item))[:60]}", member, {"item": item})
        for number, item in enumerate(items if not isinstance(items, set | frozenset) else plain(items), 1)
        for member in members
    ]


def _nothing_to_go_on(outcomes: Sequence[Outcome[Any]], lead: Agent[Any]) -> Outcome[Any] | None:
    """A lead that must cite needs a claim or a source of its own. Any other needs one report."""
    needs_claims = lead.cites and not lead.tools
    if any(outcome.claims or not (outcome.reason or needs_claims) for outcome in outcomes):
        return None
    failures = [outcome for outcome in outcomes if outcome.reason]
    # A resume can undo some failures, so one of those is the better ending.
    failure = next((outcome for outcome in failures if outcome.reason and outcome.reason.is_retryable), None)
    if failure or len(failures) == len(outcomes):
        return failure or failures[0]
    return Outcome.ended(Reason.MISSING_EVIDENCE, "No worker reported a fact that the lead could cite.")


async def _conclude(
    run: Run, task: Any, lead: Agent[Any], results: Sequence[tuple[str, Outcome[Any]]], limit: int
) -> Outcome[Any]:
    reports = [Report.of(label, shown) for label, outcome in results if (shown := _shown(outcome)) is not None]
    failures = _failures(results)
    spent = sum((outcome.usage for _, outcome in results), Usage())
    overhead = estimate_tokens(lead.description + as_text(plain([task, failures])))
    while True:
        # Merging reads everything, so it helps only where the context is smaller than the budget.
        if size(reports) > limit and await _affordable(run, spent) > limit and not await run.is_guided(lead):
            reports = await merge(run, task, reports, lead, limit)
        room = min(limit, max(_LEAST_ROOM, await _affordable(run, spent) - overhead))
        answer = await run.ask(lead, task, given=trimmed(reports, room) | failures, key="lead")
        # The lead's window and price are not known here. A refusal before its first reply costs nothing, and tells.
        limit = min(room, size(reports)) // 2
        has_replied = any(message.role == "assistant" for message in answer.messages)
        if answer.reason not in _TOO_MUCH_INPUT or has_replied or limit < _LEAST_ROOM:
            return answer


async def _affordable(run: Run, spent: Usage) -> int:
    """Tokens for the lead to read: half of what is left, at the prices that the workers paid."""
    left = await run.remaining()
    return int(min(left.tokens, left.cost * spent.tokens / spent.cost if spent.cost else left.tokens)) // 2


def _shown(outcome: Outcome[Any]) -> Any:
    """None for a worker that has nothing to show but its failure."""
    report = plain(outcome)
    if not outcome.reason:
        return report["output"]
    return report if report.keys() - {"from", "status"} else None


def _failures(results: Sequence[tuple[str, Outcome[Any]]]) -> dict[str, str]:
    """A line for each kind of failure, however many workers it befell."""
    labels = defaultdict(list)
    for label, outcome in results:
        if outcome.reason:
            labels[f"{outcome.status}: {outcome.reason}"].append(label)
    lines = [
        f"{ending} ({len(names)} of {len(results)}): {'; '.join(names[:_FAILURES_NAMED])}"
        + ("; and more" if len(names) > _FAILURES_NAMED else "")
        for ending, names in labels.items()
    ]
    return {"workers that did not finish": "\n".join(lines)} if lines else {}
