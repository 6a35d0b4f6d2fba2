"""Asking again for only the claims of a JSON reply that failed, and putting the replacements in their places."""

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from depone.core.encoding import Json

if TYPE_CHECKING:
    from depone.evidence.check import Verdict

_FAILED = "Code could not accept these claims. The rest of your reply is kept.\n\n{faults}\n\n"
IN_A_LIST = _FAILED + "Reply in the same form, with only these claims, corrected. Omit any that you cannot support."
BY_NUMBER = (
    _FAILED
    + """\
This time, reply with only their replacements, as \
{{"corrections": [{{"number": {number}, "claim": {{"text": ..., "citations": [...]}}}}]}}. \
To withdraw a claim, give null for it."""
)

_MAX_LISTED = 100


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_CITATIONS = {"type": "array", "items": _object(source={"type": "string"}, quote={"type": "string"})}
_CLAIM_OR_NULL = {"anyOf": [_object(text={"type": "string"}, citations=_CITATIONS), {"type": "null"}]}
_SCHEMA = _object(corrections={"type": "array", "items": _object(number={"type": "integer"}, claim=_CLAIM_OR_NULL)})


class Correction:
    """A request to replace some claims of a reply. `value` is that reply as JSON, and `verdicts` are on its claims."""

    def __init__(self, value: Any, verdicts: Sequence["Verdict"]) -> None:
        self._value = value
        self._written = list(_claims(value))
        self._failed: dict[int, Verdict] = {}
        # A validator may have changed or reordered the claims. Then they cannot be told apart in the reply.
        unmatched = dict(enumerate(self._written, 1))
        for verdict in verdicts:
            number = next((n for n, claim in unmatched.items() if claim["text"] == verdict.claim.text), 0)
            unmatched.pop(number, None)
            if verdict.faults:
                self._failed[number] = verdict
        self._is_list = isinstance(value, list) and value == self._written

    @property
    def is_possible(self) -> bool:
        """Whether the failed claims can be replaced alone, and anything would be saved by that."""
        has_more = len(self._failed) < len(self._written) or not (self._is_list or [self._value] == self._written)
        return bool(self._failed) and 0 not in self._failed and has_more

    @property
    def prompt(self) -> str:
        faults = "\n\n".join(
            "\n".join([f'Claim {number}: "{verdict.claim.text}"', *(f"- {fault.message}" for fault in verdict.faults)])
            for number, verdict in sorted(self._failed.items())[:_MAX_LISTED]
        )
        return (IN_A_LIST if self._is_list else BY_NUMBER).format(faults=faults, number=min(self._failed))

    @property
    def schema(self) -> Json | None:
        """The schema of the next reply. A list keeps its own, because a new one would miss the provider's cache."""
        return None if self._is_list else _SCHEMA

    def apply(self, reply: Any) -> Any:
        """Return the first reply with the replacements in it. A reply that is whole again is returned as it is."""
        if isinstance(reply, dict) and reply.keys() == {"corrections"} and isinstance(reply["corrections"], list):
            items = (item for item in reply["corrections"] if isinstance(item, dict))
            numbered = {item["number"]: item.get("claim") for item in items if isinstance(item.get("number"), int)}
            return self._replaced(numbered)
        if not (self._is_list and isinstance(reply, list)):
            return reply
        kept = [claim["text"] for number, claim in enumerate(self._written, 1) if number not in self._failed]
        if set(kept) <= {claim["text"] for claim in _claims(reply)}:
            return reply
        new = [claim for claim in reply if not (_is_claim(claim) and claim["text"] in kept)][::-1]
        merged = (
            claim if n not in self._failed else new.pop() if new else None for n, claim in enumerate(self._written, 1)
        )
        return [claim for claim in merged if claim is not None] + new[::-1]

    def _replaced(self, numbered: dict[int, Any]) -> Any:
        value = copy.deepcopy(self._value)
        withdrawn = set()
        for number, claim in enumerate(list(_claims(value)), 1):
            if number in self._failed and number in numbered:
                if isinstance(numbered[number], dict):
                    claim.update(numbered[number])
                else:
                    withdrawn.add(id(claim))
        return _without(value, withdrawn)


def _is_claim(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("text"), str) and "citations" in value


def _claims(value: Any) -> Iterator[Json]:
    if _is_claim(value):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _claims(item)


def _without(value: Any, withdrawn: set[int]) -> Any:
    """Remove withdrawn claims. A record in a list goes too, if those were all the claims in its own fields."""

    def is_gone(item: Any) -> bool:
        own = [item] if _is_claim(item) else list(_claims(item))
        fields = item.values() if isinstance(item, dict) else ()
        is_direct = id(item) in withdrawn or any(id(field) in withdrawn for field in fields)
        return is_direct and all(id(claim) in withdrawn for claim in own)

    if isinstance(value, list):
        return [_without(item, withdrawn) for item in value if not is_gone(item)]
    if isinstance(value, dict):
        return None if id(value) in withdrawn else {key: _without(item, withdrawn) for key, item in value.items()}
    return value
