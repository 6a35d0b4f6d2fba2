"""An outcome for a calling program, which is usually a model."""

import json
from collections.abc import Iterator
from typing import Any

from depone.control import DECISIONS
from depone.control.advice import decide_command
from depone.core.encoding import as_text, plain
from depone.core.outcome import Outcome, Pending
from depone.core.status import Reason, Status


def report(outcome: Outcome[Any], allow_approvals: bool) -> str:
    return sendable("\n\n".join(_paragraphs(outcome, allow_approvals)))


def as_data(outcome: Outcome[Any]) -> Any:
    """Return the outcome as `--json` prints it."""
    return json.loads(sendable(as_text(outcome.to_json())), parse_constant=lambda name: None)


def sendable(text: str) -> str:
    """Replace lone surrogates, which models produce and neither SDK can encode."""
    return text.encode(errors="replace").decode()


def _paragraphs(outcome: Outcome[Any], allow_approvals: bool) -> Iterator[str]:
    if outcome.status is Status.WAITING:
        yield from (_describe_pending(outcome.run_id, item, allow_approvals) for item in outcome.pending)
        return
    if outcome.reason:
        yield f"The run ended as {outcome.status}: {outcome.reason}. {outcome.detail}".strip()
    if outcome.output is not None:
        yield ("Its last draft, which was not accepted:\n" if outcome.reason else "") + as_text(plain(outcome.output))
    lines = [
        f'- {claim.text} ({citation.place}: "{citation.quote}")'
        for claim in outcome.claims
        if claim.checks
        for citation in claim.citations
    ]
    if lines:
        yield "\n".join(["Claims whose quotes were found in their sources:", *lines])
    if outcome.approved is not None:
        yield "A critic approved this." if outcome.approved else "The critic did not approve this."


def _describe_pending(run_id: str, item: Pending, allow_approvals: bool) -> str:
    if item.kind is Reason.CLARIFICATION:
        return f"{item.question} (pending {item.id})"
    asked = f"{item.question} {item.tool} {as_text(item.arguments)} (pending {item.id})"
    if allow_approvals:
        return f"{asked}\nReply with that id as `pending`, and a `decision`: {' or '.join(DECISIONS[item.kind])}."
    return f"{asked}\nA person must decide this on the server, with: {decide_command(run_id, item)}"
