"""Build Python types from the output types of a team file, such as `list of claims`."""

import contextlib
import datetime
import keyword
import re
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic_core import SchemaError

from depone import CitedDocument, Claim, ConfigError
from depone.core.errors import suggest
from depone.runtime.definitions.schemas import adapter_for
from depone.teams import code
from depone.teams.document import Place

PROSE = "prose"
"""A list of claims that reads as a text. Only an agent's whole output can be prose."""
DOCUMENT = "document"
"""Markdown with citations. It too can only be a whole output, and a file's own type of this name comes first."""

_MAX_DEPTH = 16
_SIMPLE: dict[str, Any] = {
    "text": str,
    "number": float,
    "integer": int,
    "boolean": bool,
    "date": datetime.date,
    "claim": Claim,
}
_ALIASES = {"str": "text", "string": "text", "int": "integer", "float": "number", "bool": "boolean"}
_RANGE = re.compile(r"(number|integer) from (-?\d{1,15}(?:\.\d+)?) to (-?\d{1,15}(?:\.\d+)?)")


class Types:
    """Builds the types that one file names under `types`, and those that it writes inline."""

    def __init__(self, named: Mapping[str, Any], place: Place) -> None:
        self._named = named
        self._place = place
        self._built: dict[str, Any] = {}
        self._building: list[str] = []
        self._heights: dict[str, int] = {}
        self._deepest = 0
        for name in named:
            if name in _SIMPLE or name == PROSE:
                raise (place / name).error(f'"{name}" is a built-in type. Choose another name.')
            self._lookup(name, place / name, 0)

    def output(self, written: Any, name: str, place: Place) -> Any:
        if written == DOCUMENT and DOCUMENT not in self._named:
            return CitedDocument
        return list[Claim] if written == PROSE else self._type(written, name, place, 0)

    def _type(self, written: Any, name: str, place: Place, depth: int) -> Any:
        self._check_depth(depth, place)
        if isinstance(written, str):
            return self._phrase(written, place, depth)
        if isinstance(written, dict) and written:
            return self._record(written, name, place, depth)
        if isinstance(written, list) and len(written) == 1:
            return list[self._type(written[0], name, place / 0, depth + 1)]  # type: ignore[misc]
        if isinstance(written, list):
            raise place.error('a list type holds the one type of its items. For a choice, write "one of a, b".')
        raise place.error('a type is missing here, such as "text" or "list of claim".')

    def _check_depth(self, depth: int, place: Place) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > _MAX_DEPTH:
            raise place.error(f"this type is nested more than {_MAX_DEPTH} levels deep.")

    def _record(self, written: dict[str, Any], name: str, place: Place, depth: int) -> Any:
        fields: dict[str, Any] = {}
        for number, (key, item) in enumerate(written.items()):
            item, note = _split_note(item) if isinstance(item, str) else (item, None)
            is_plain = key.isidentifier() and not keyword.iskeyword(key) and not hasattr(BaseModel, key)
            attribute = (
                key if is_plain and not key.startswith(("_", "model_", "field_", "Config")) else f"field_{number}"
            )
            default = None if isinstance(item, str) and item.startswith("optional ") else ...
            annotation = self._type(item, key, place / key, depth + 1)
            fields[attribute] = (annotation, Field(default, alias=key, description=note))
        title = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))
        # A record named Claim or Citation would replace the definitions that show whether an output holds claims.
        title = f"{title}Record" if title in ("", "Claim", "Citation") else title
        return create_model(title, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)

    def _phrase(self, written: str, place: Place, depth: int) -> Any:
        phrase, note = _split_note(written)
        if note:
            return Annotated[self._phrase(phrase, place, depth), Field(description=note)]
        if phrase.startswith("list of "):
            return list[self._type(phrase.removeprefix("list of "), "", place, depth + 1)]  # type: ignore[misc]
        if phrase.startswith("optional "):
            return self._type(phrase.removeprefix("optional "), "", place, depth + 1) | None
        if phrase.startswith("one of "):
            choices = [choice.strip() for choice in phrase.removeprefix("one of ").split(",")]
            if not all(choices):
                raise place.error("one of the choices is empty.")
            return Literal[tuple(choices)]
        if phrase.startswith("text matching "):
            return _pattern(phrase.removeprefix("text matching ").strip(), place)
        if bounds := _RANGE.fullmatch(phrase):
            kind, low, high = _SIMPLE[bounds[1]], float(bounds[2]), float(bounds[3])
            if low > high:
                raise place.error(f"no number lies from {bounds[2]} to {bounds[3]}.")
            return Annotated[kind, Field(ge=kind(low), le=kind(high))]
        if code.is_reference(phrase):
            return _python_type(phrase, place)
        return self._lookup(phrase, place, depth)

    def _lookup(self, name: str, place: Place, depth: int) -> Any:
        if name in self._building:
            cycle = " -> ".join([*self._building[self._building.index(name) :], name])
            raise place.error(f"these types form a cycle: {cycle}.")
        if name in self._named:
            if name not in self._built:
                self._building.append(name)
                outer, self._deepest = self._deepest, depth
                self._built[name] = self._type(self._named[name], name, self._place / name, depth + 1)
                self._heights[name], self._deepest = self._deepest - depth, outer
                self._building.pop()
            self._check_depth(depth + self._heights[name], place)
            return self._built[name]
        if simple := _SIMPLE.get(name.removesuffix("s")):  # "list of claims" reads better than "list of claim"
            return simple
        if name in (PROSE, DOCUMENT):
            raise place.error(f'only a whole output can be "{name}". Here, write "list of claims".')
        if other := _ALIASES.get(name.lower()):
            raise place.error(f'there is no type "{name}". Did you mean "{other}"?')
        hint = suggest(name, [*_SIMPLE, PROSE, DOCUMENT, *self._named, *(f"list of {simple}" for simple in _SIMPLE)])
        hint = hint or f' The types are {", ".join(_SIMPLE)}, "list of ...", "optional ..." and "one of a, b".'
        raise place.error(f'there is no type "{name}".{hint}')


def _split_note(phrase: str) -> tuple[str, str | None]:
    """Split `claim (what broke)` into a type and a description for the model."""
    kind, bracket, note = phrase.strip().partition(" (")
    if bracket and note.endswith(")") and kind.split()[-1:] != ["matching"]:
        return kind.strip(), note[:-1]
    if bracket and " (" in note and note.endswith(")"):  # a pattern that starts with a group, and then a note
        pattern, _, note = note.partition(" (")
        return f"{kind} ({pattern}", note[:-1]
    return phrase.strip(), None


def _pattern(pattern: str, place: Place) -> Any:
    annotation = Annotated[str, Field(pattern=f"^(?:{pattern})$")]
    try:
        adapter_for(annotation)
    except SchemaError as error:
        raise place.error(f'"{pattern}" is not a valid pattern: {str(error).splitlines()[-1].strip(" .")}.') from None
    return annotation


def _python_type(reference: str, place: Place) -> Any:
    annotation = code.find(reference, place)
    if isinstance(annotation, type) or typing.get_origin(annotation):
        with contextlib.suppress(ConfigError, PydanticUserError):
            adapter_for(annotation).json_schema()
            return annotation
    raise place.error(f"{reference} is not a type that JSON can carry, such as a pydantic model.")
