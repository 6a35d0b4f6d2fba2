"""What an output's schema asks for, as far as guided mode can give it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from depone.core.encoding import Json

_MAX_TEXT_CHARS = 160
_MAX_ITEMS = 3
_NAMED_CHILDREN = ("properties", "$defs")


@dataclass(frozen=True, slots=True)
class Place:
    """A required field of an output that holds claims, or an optional one that code can fill."""

    keys: tuple[str, ...]
    holds: str
    """`claim`, `claims`, or `other` for what only a capable model could write."""
    about: str = ""
    required: bool = True


def places(schema: Json) -> list[Place]:
    return list(_places(schema, schema.get("$defs", {}), (), required=True))


def _places(schema: Json, definitions: Json, keys: tuple[str, ...], *, required: bool) -> Iterator[Place]:
    about = schema.get("description", "") if keys else ""
    options = [option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"]
    schema = _resolved(options[0], definitions) if len(options) == 1 else {}
    if _is_claim(schema):
        yield Place(keys, "claim", about, required)
    elif _is_claim(_resolved(schema.get("items") or {}, definitions)):
        yield Place(keys, "claims", about, required)
    elif required and "properties" in schema and len(keys) < 8:
        for name, field in schema["properties"].items():
            yield from _places(field, definitions, (*keys, name), required=name in schema.get("required", ()))
    elif required:
        yield Place(keys, "other")


def _resolved(schema: Json, definitions: Json) -> Json:
    found: Json = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    return found


def _is_claim(schema: Json) -> bool:
    return set(schema.get("required", ())) == {"text", "citations"}


def bounded(schema: Any, *, insist: bool) -> Any:
    """The schema with an end to every text and list, since a small model would go on until it is cut off.

    With `insist`, for a second try, no field or list may be left empty.
    """
    if isinstance(schema, list):
        return [bounded(item, insist=insist) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for key in ("items", "prefixItems", "anyOf", "oneOf", "additionalProperties"):
        if key in schema:
            result[key] = bounded(schema[key], insist=insist)
    for key in _NAMED_CHILDREN:
        if key in schema:
            result[key] = {name: bounded(child, insist=insist) for name, child in schema[key].items()}
    if schema.get("type") == "string" and not schema.keys() & {"enum", "const", "format", "pattern"}:
        result.setdefault("maxLength", max(_MAX_TEXT_CHARS, schema.get("minLength", 0)))
    if schema.get("type") == "array":
        result.setdefault("minItems", int(insist))
        result.setdefault("maxItems", max(1 if insist else _MAX_ITEMS, result["minItems"]))
    if insist and "properties" in schema:
        result["required"] = list(schema["properties"])
    return result
