"""Python types as a model is shown them, and a model's reply as a Python value."""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic_core import ValidationError

from depone.core.document import CitedDocument
from depone.core.encoding import Json, dumps
from depone.core.errors import ConfigError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_WRAPPER = "value"
_NAMED_CHILDREN = ("properties", "$defs", "patternProperties")
_LITERALS = ("default", "const", "enum", "examples")
_OPENINGS_TRIED = 20


def lean(schema: Any) -> Any:
    """The schema without the titles that pydantic adds, which cost tokens and say nothing."""
    if isinstance(schema, list):
        return [lean(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: lean(child) for name, child in value.items()}
        if key in _NAMED_CHILDREN
        else (value if key in _LITERALS else lean(value))
        for key, value in schema.items()
        if key != "title"
    }


def explain(error: ValidationError) -> str:
    problems = error.errors(include_url=False, include_input=False)[:8]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'value'}: {p['msg']}" for p in problems)


def adapter_for(annotation: Any) -> "TypeAdapter[Any]":
    """Raises ConfigError for a type that JSON cannot carry."""
    from pydantic import PydanticUserError

    try:
        hash(annotation)
    except TypeError:
        build = _adapter.__wrapped__
    else:
        build = _adapter
    try:
        return build(annotation)
    except PydanticUserError as error:
        raise ConfigError(f"{annotation!r} cannot be read from JSON: {str(error).splitlines()[0]}") from error


@functools.lru_cache(maxsize=512)
def _adapter(annotation: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


def json_schema(annotation: Any) -> Json:
    """Return the JSON Schema of a type. Raise ConfigError for a type that JSON cannot carry."""
    return adapter_for(annotation).json_schema()


def typed(value: Any, annotation: Any) -> Any:
    """A plain value as the given type. Raises ValidationError, which is a ValueError."""
    if annotation is Any or (annotation is str and isinstance(value, str)):
        return value
    return adapter_for(annotation).validate_json(dumps(value))


def typed_if_possible(value: Any, annotation: Any) -> Any:
    """For annotations that are only hints, such as a function's return type."""
    try:
        return typed(value, annotation)
    except Exception:  # a user's validator may raise anything
        return value


@dataclass(frozen=True, slots=True)
class OutputType:
    annotation: Any
    schema: Json | None = None
    """None for plain text and for a document. Otherwise always an object's, because providers accept nothing else."""
    wrapped: bool = False

    @classmethod
    def of(cls, annotation: Any) -> "OutputType":
        if annotation is str or annotation is CitedDocument:
            return cls(annotation)
        schema = lean(adapter_for(annotation).json_schema())
        if {"CitedDocument", "Sentence", "Citation"} <= schema.get("$defs", {}).keys():
            raise ConfigError("A CitedDocument can only be an agent's whole output. Inside another type, use Claim.")
        if schema.get("type") == "object":
            return cls(annotation, schema)
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        wrapper = {"properties": {_WRAPPER: schema}, "required": [_WRAPPER], "additionalProperties": False}
        return cls(annotation, {"type": "object", **wrapper, **definitions}, wrapped=True)

    @property
    def is_document(self) -> bool:
        return self.annotation is CitedDocument

    @property
    def cites(self) -> bool:
        return self.is_document or "Citation" in (self.schema or {}).get("$defs", ())

    def parse(self, text: str) -> Any:
        """Raises ValueError with a reason that the model can act on."""
        return text if self.schema is None else self.read(text)[1]

    def read(self, text: str, complete: Callable[[Any], Any] | None = None) -> tuple[Any, Any]:
        """Return a reply's JSON and its typed value. `complete` makes a whole value of a partial reply."""
        problems: list[str] = []
        for value in _json_values(text):
            if self.wrapped and isinstance(value, dict) and set(value) == {_WRAPPER}:
                value = value[_WRAPPER]
            value = complete(value) if complete else value
            try:
                return value, typed(value, self.annotation)
            except ValidationError as error:
                problems.append(explain(error))
        raise ValueError(f"It does not fit the schema: {problems[0]}." if problems else "It is not valid JSON.")


def _json_values(text: str) -> list[Any]:
    """The whole text as JSON, or else the values that start a line, as models set them among prose and fences."""
    decoder = json.JSONDecoder()
    try:
        return [decoder.decode(text)]
    except (ValueError, RecursionError):
        pass
    values: list[Any] = []
    end = 0
    for opening in list(re.finditer(r"(?m)(?:^|```(?:json)?|(?<!\"):)[ \t]*(?=[{\[])", text))[:_OPENINGS_TRIED]:
        if opening.end() >= end:
            try:
                value, end = decoder.raw_decode(text, opening.end())
            except json.JSONDecodeError as error:
                end = error.pos  # a part of broken JSON is not an answer
            except (ValueError, RecursionError):
                break
            else:
                values.append(value)
    return values[::-1]
