"""Names such as $VAR1, which stand for values that an agent may use but not read."""

import re
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeAlias

from depone.helpers import as_text

PLACEHOLDER = re.compile(r"\$VAR([1-9]\d{0,8})")
Json: TypeAlias = dict[str, Any]
Hide: TypeAlias = Callable[[Any], Awaitable[str]]

_WORDLESS_FORMATS = ("date", "date-time", "time", "duration", "uuid")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


async def masked(value: Any, schema: Json, hide: Hide, *, strict: bool, shown: Collection[str] = ()) -> Any:
    """A plain value that fits `schema`, with a placeholder for each part that could hold an outsider's words.

    What stays is numbers, dates and the schema's own choices, and the top-level fields that are `shown`.
    If `strict`, only the structure stays. Where the schema is silent, the value is hidden.
    """

    def options(part: Any) -> list[Json]:
        if not isinstance(part, dict):
            return []
        if "$ref" in part:
            return options(schema["$defs"][part["$ref"].rpartition("/")[2]])
        if alternatives := part.get("anyOf") or part.get("oneOf"):
            return [option for alternative in alternatives for option in options(alternative)]
        return [part]

    async def walk(value: Any, part: Any, shown: Collection[str] = ()) -> Any:
        kinds = options(part)
        only = [kind for kind in kinds if kind.get("type") != "null"]
        if isinstance(value, dict) and len(only) == 1 and (fields := only[0].get("properties")):
            # Keys that the schema does not name are someone else's words too, and are dropped.
            return {
                name: value[name] if name in shown else await walk(value[name], field)
                for name, field in fields.items()
                if name in value
            }
        if isinstance(value, list) and len(only) == 1 and "items" in only[0]:
            return [await walk(item, only[0]["items"]) for item in value]
        return value if not strict and _is_wordless(value, kinds) else await hide(value)

    return await walk(value, schema, shown)


def _is_wordless(value: Any, kinds: list[Json]) -> bool:
    if not isinstance(value, str):
        return not isinstance(value, dict | list)
    if any(value in kind.get("enum", [kind.get("const")]) for kind in kinds):
        return True
    if any(kind.get("type") == "number" for kind in kinds) and _NUMBER.fullmatch(value):
        return True  # a Decimal
    texts = [kind for kind in kinds if kind.get("type", "string") == "string"]
    return bool(texts) and all(kind.get("format") in _WORDLESS_FORMATS for kind in texts)


def filled(value: Any, values: dict[str, Any]) -> Any:
    """A plain value with its placeholders replaced, once: what is filled in is not searched for more."""
    if isinstance(value, dict):
        return {key: filled(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, values) for item in value]
    if not isinstance(value, str):
        return value
    if value in values:
        return values[value]
    return PLACEHOLDER.sub(lambda found: as_text(values.get(found[0], found[0])), value)


def admitting_placeholders(parameters: Json) -> Json:
    """A tool's schema, in which any argument may also be a placeholder."""
    placeholder = {"type": "string", "pattern": r"^\$VAR[0-9]+$"}
    properties = {
        name: field if _takes_any_text(field) else {"anyOf": [field, placeholder]}
        for name, field in parameters.get("properties", {}).items()
    }
    return {**parameters, "properties": properties}


def _takes_any_text(field: Any) -> bool:
    return isinstance(field, dict) and field.get("type") == "string" and field.keys() <= {"type", "description"}
