"""References to the task and to earlier steps: `plan.subjects` alone, or `{plan.subjects}` inside a text."""

import re
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeAlias

import typing_extensions
from pydantic import BaseModel, ConfigDict

from depone import CitedDocument, Claim, Outcome, Reason, Status
from depone.core.attachments import attachments_in, labelled_text
from depone.core.encoding import as_text, plain
from depone.core.errors import Ending, suggest
from depone.core.status import SET_IN_TEAM
from depone.teams.document import Place

Values: TypeAlias = Mapping[str, Any]
"""The value of each name in a run. For an optional step that did not complete, the value is its Outcome."""

_PATH = r"[^\W\d][\w-]*(?:\.[\w-]+(?: [\w-]+)*)*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_PATH}\}})\}}|\{{({_PATH})\}}")


class Failure(BaseModel):
    """What stands in for the output of an optional step that did not complete."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    status: Status
    reason: Reason
    detail: str


@dataclass(frozen=True, slots=True)
class Reference:
    name: str
    fields: tuple[str, ...]
    type: Any
    authors: frozenset[str]
    """The agents whose words the value may hold, and as `name()` the sources that team code called."""

    @property
    def label(self) -> str:
        return "the task" if str(self) == "task" else str(self)

    def report(self, values: Values) -> Any:
        """Return the value, leaving anything that did not complete as its Outcome so that an agent can see why."""
        value = values[self.name]
        for key in self.fields:
            if value is None or isinstance(value, Outcome | Failure):
                break
            parts = _parts(value)
            if key not in parts:
                raise Ending(Reason.TEAM_ERROR, f'"{self}" is needed, but there is no field "{key}".')
            value = parts[key]
        return value

    def value(self, values: Values) -> Any:
        return with_failures(self.report(values))

    def __str__(self) -> str:
        return ".".join([self.name, *self.fields])


@dataclass(frozen=True, slots=True)
class Template:
    parts: tuple[str | Reference, ...]

    @property
    def references(self) -> list[Reference]:
        return [part for part in self.parts if isinstance(part, Reference)]

    @property
    def inputs(self) -> list[str]:
        return [reference.label for reference in self.references]

    @property
    def authors(self) -> frozenset[str]:
        return frozenset().union(*(reference.authors for reference in self.references))

    def fill(self, values: Values) -> Any:
        """Return the text or, if the template is exactly one reference, its value unchanged."""
        filled = [part if isinstance(part, str) else part.value(values) for part in self.parts]
        if len(filled) == 1:
            return filled[0]
        text, attachments = "".join(map(to_text, filled)), dict.fromkeys(attachments_in(plain(filled)))
        return [text, *attachments] if attachments else text


@dataclass(frozen=True, slots=True)
class Scope:
    """The names that a step can use."""

    names: Mapping[str, Reference]
    step: str = ""
    later: Mapping[str, Any] = field(default_factory=dict)
    """This step and those after it, as written."""

    def plus(self, name: str, type: Any, authors: frozenset[str] = frozenset()) -> "Scope":
        return replace(self, names={**self.names, name: Reference(name, (), type, authors)})

    def reference(self, written: str, place: Place) -> Reference:
        name, *fields = written.strip().removeprefix("{").removesuffix("}").split(".")
        if name not in self.names:
            raise place.error(self._why_unknown(name))
        kind, reached = self.names[name].type, name
        for key in fields:
            known = field_types(kind)
            if known is not None and key not in known:
                hint = suggest(key, known) or (f" It has: {', '.join(known)}." if known else "")
                raise place.error(f'"{reached}" has no field "{key}".{hint}')
            kind, reached = Any if known is None else known[key], f"{reached}.{key}"
        return Reference(name, tuple(fields), kind, self.names[name].authors)

    def template(self, written: str, place: Place) -> Template:
        parts: list[str | Reference] = []
        for index, part in enumerate(_PLACEHOLDER.split(written)):
            if part:
                parts.append(self.reference(part, place) if index % 3 == 2 else part)
        return Template(tuple(parts))

    def _why_unknown(self, name: str) -> str:
        if name in self.later:
            if chain := self._chain(name, set()):
                return f"these steps form a cycle: {' -> '.join([self.step, *chain])}."
            return f'step "{name}" comes later. Steps run in order, so move it above "{self.step}".'
        if name == "item":
            return '"item" is only defined in a step that has "for_each".'
        hint = suggest(name, self.names) or f" The names here are: {', '.join(self.names)}."
        return f'"{name}" is not defined.{hint}'

    def _chain(self, name: str, seen: set[str]) -> list[str]:
        """Return the chain of steps through which `name` depends on the current step, or an empty list."""
        if name == self.step:
            return [name]
        seen.add(name)
        needed = names_in(self.later[name])
        if self.step in needed:
            return [name, self.step]
        for other in self.later:
            if other in needed and other not in seen and (chain := self._chain(other, seen)):
                return [name, *chain]
        return []


def literal(text: str) -> str:
    """Escape a text so that, as a template, it gives exactly that text."""
    return re.sub(rf"\{{{_PATH}\}}", r"{\g<0>}", text)


def to_text(value: Any) -> str:
    """Format a value for use inside a text."""
    if isinstance(value, Claim | CitedDocument):
        return value.text
    if isinstance(value, list) and value and all(isinstance(item, Claim) for item in value):
        return " ".join(claim.text.strip() for claim in value)
    return labelled_text(plain(value))


def with_failures(value: Any) -> Any:
    if isinstance(value, list):
        return [with_failures(item) for item in value]
    if isinstance(value, Outcome) and value.reason:
        return Failure(status=value.status, reason=value.reason, detail=value.detail)
    return value


def base_type(kind: Any) -> Any:
    """Strip a type's description and `optional`."""
    origin, arguments = typing.get_origin(kind), [a for a in typing.get_args(kind) if a is not types.NoneType]
    is_optional = origin in (typing.Union, types.UnionType) and len(arguments) == 1
    return base_type(arguments[0]) if origin is Annotated or is_optional else kind


def field_types(kind: Any) -> dict[str, Any] | None:
    """Return the type of each field, or None if they are not known until the run."""
    kind = base_type(kind)
    if typing.get_origin(kind) in (list, typing.Literal) or kind in (str, int, float, bool):
        return {}
    if typing_extensions.is_typeddict(kind):
        return dict(kind.__annotations__)
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {about.alias or name: about.annotation for name, about in kind.model_fields.items()}
    return None


def is_list(kind: Any) -> bool:
    """Return whether the type is a list, or may be one."""
    return base_type(kind) in (Any, list) or typing.get_origin(base_type(kind)) is list


def item_type(kind: Any) -> Any:
    return next(iter(typing.get_args(base_type(kind))), Any)


def choices_of(kind: Any) -> list[str]:
    """Return every possible value of a boolean or choice type as text. For other types the list is empty."""
    if base_type(kind) is bool:
        return ["true", "false"]
    return (
        list(map(to_text, typing.get_args(base_type(kind))))
        if typing.get_origin(base_type(kind)) is typing.Literal
        else []
    )


def items_of(reference: Reference, values: Values, limit: int) -> list[Any]:
    """Return a list's items, skipping those that failed. An optional step that gave no list has none."""
    items = reference.value(values)
    if items is None or isinstance(items, Failure):
        return []
    if not isinstance(items, list):
        raise Ending(Reason.TEAM_ERROR, f'"{reference}" should be a list, and is {as_text(plain(items)):.80}.')
    if len(items) > limit:
        problem = f'"{reference}" has {len(items)} items, and the step\'s max_items is {limit}.'
        raise Ending(Reason.AGENT_LIMIT, f"{problem} {SET_IN_TEAM}")
    return [item for item in items if not isinstance(item, Failure)]


def _parts(value: Any) -> Mapping[str, Any]:
    if isinstance(value, BaseModel):
        return {about.alias or name: getattr(value, name) for name, about in type(value).model_fields.items()}
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def names_in(written: Any, is_reference: bool = False) -> set[str]:
    """Return the names that an uncompiled step refers to."""
    if isinstance(written, str):
        paths = [written.strip("{}")] if is_reference else [path for _, path in _PLACEHOLDER.findall(written)]
        return {path.split(".")[0] for path in paths}
    if isinstance(written, list):
        return {name for item in written for name in names_in(item, is_reference)}
    if isinstance(written, dict):
        holds = ("given", "for_each", "switch", "collect", "findings", "untrusted", "items")
        return {name for key, item in written.items() for name in names_in(item, is_reference or key in holds)}
    return set()
