"""Writes that began and left no result. Only a person can say what became of them."""

from depone.core.encoding import Json
from depone.core.outcome import Pending
from depone.core.records import Kind, is_within
from depone.core.status import Reason
from depone.runtime.execution import Execution
from depone.runtime.people import question


def unknown_effect(path: str, intent: Json) -> Pending:
    text = f"{intent['tool']} started, but its result was never recorded. Did it take effect?"
    return question(
        path, Reason.UNKNOWN_EFFECT, intent["agent"], text, intent["tool"], intent["arguments"], intent["attempt"]
    )


def settled_result(answer: Json) -> Json:
    """The result that a person's `done` or `failed` stands for."""
    if answer["decision"] == "done":
        return {"value": answer["text"] or "Done. A person confirmed that it took effect."}
    return {"value": f"A person confirmed that it did not take effect. {answer['text']}".strip(), "error": "failed"}


async def settle_abandoned(execution: Execution, under: str) -> None:
    """Wait for word on each write under a path whose caller is gone. Nobody is left to retry one."""
    for path, pending in _abandoned(execution, under).items():
        execution.journal.add(path, Kind.RESULT, settled_result(await execution.people.ask(path, pending)))


def still_abandoned(execution: Execution, under: str) -> list[Pending]:
    """The same without waiting: those on which there is no word yet."""
    unanswered = []
    for path, pending in _abandoned(execution, under).items():
        if answer := execution.people.answer_to(path, pending):
            execution.journal.add(path, Kind.RESULT, settled_result(answer))
        else:
            unanswered.append(pending)
    return unanswered


def _abandoned(execution: Execution, under: str) -> dict[str, Pending]:
    intents = execution.journal.open_intents().items()
    return {path: unknown_effect(path, intent) for path, intent in intents if is_within(path, under)}
