"""JSON Schemas, rewritten in the parts of the language that a provider accepts.

What is left out still holds, because outputs and tool arguments are checked against the whole schema.
"""

import json
from typing import Any

from depone.core.encoding import Json

_KEPT = ("type", "enum", "const", "description")
_DESCRIBED = ("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_MAX_REFERENCES = 500
"""Definitions that each refer twice to the next would otherwise double the schema's size at every level."""


class _NotExpressibleError(Exception):
    pass


def strict_schema(schema: Json, *, require_all: bool, recursion: bool) -> Json | None:
    """Return None if a strict schema would exclude valid outputs, as for a free mapping, a tuple or `Any`."""
    definitions = schema.get("$defs", {})
    used: Json = {}

    def convert(node: Any, within: tuple[str, ...]) -> Json:
        if not isinstance(node, dict) or {"allOf", "prefixItems", "patternProperties"} & node.keys():
            raise _NotExpressibleError
        if "$ref" in node:
            name = node["$ref"].removeprefix("#/$defs/")
            if name not in definitions or (name in within and not recursion):
                raise _NotExpressibleError
            if name not in within and name not in used:
                used[name] = convert(definitions[name], (*within, name))
            return {"$ref": node["$ref"]}
        strict = {key: node[key] for key in _KEPT if key in node}
        if choices := node.get("anyOf") or node.get("oneOf"):
            return {**strict, "anyOf": [convert(choice, within) for choice in choices]}
        if "type" not in node:
            raise _NotExpressibleError
        if "array" in node["type"]:
            strict["items"] = convert(node.get("items"), within)
        if "object" in node["type"]:
            if node.get("additionalProperties", "properties" not in node):
                raise _NotExpressibleError
            properties = {name: convert(child, within) for name, child in node.get("properties", {}).items()}
            required = list(properties) if require_all else node.get("required", [])
            strict |= {"properties": properties, "required": required, "additionalProperties": False}
        return strict

    try:
        root = convert(schema, ())
    except _NotExpressibleError:
        return None
    return {**root, "$defs": used} if used else root


def inlined_schema(schema: Json) -> Json:
    """Rewrite a tool's schema in the few keywords that Ollama passes on to the model.

    References are replaced by what they point to, `const` becomes an enum of one value, and bounds, formats and
    defaults move into the description.
    """
    references_left = _MAX_REFERENCES

    def convert(node: Any, within: tuple[str, ...]) -> Json:
        nonlocal references_left
        if not isinstance(node, dict):
            return {}
        own = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
        plain: Json = {}
        for part in node.get("allOf") or ():
            plain = _merged(plain, convert(part, within))
        if isinstance(reference := node.get("$ref"), str):
            references_left -= 1
            is_endless = reference in within or references_left < 0
            plain |= {"type": "object"} if is_endless else convert(_target(schema, reference), (*within, reference))
        plain = _merged(plain, {key: own[key] for key in ("type", "enum", "description", "required") if key in own})
        if "const" in own:
            plain["enum"] = [own["const"]]
        if choices := own.get("anyOf") or own.get("oneOf"):
            plain["anyOf"] = [convert(choice, within) for choice in choices]
        if isinstance(properties := own.get("properties"), dict):
            plain = _merged(plain, {"properties": {name: convert(part, within) for name, part in properties.items()}})
        if parts := own.get("prefixItems"):
            plain["items"] = {"anyOf": [convert(part, within) for part in parts]}
        elif "items" in own:
            plain["items"] = convert(own["items"], within)
        if notes := [f"{key}: {json.dumps(own[key])}" for key in _DESCRIBED if own.get(key) is not None]:
            plain["description"] = f"{plain.get('description', '')} ({', '.join(notes)})".lstrip()
        return plain

    return convert(schema, ())


def _merged(first: Json, second: Json) -> Json:
    merged = first | second
    if "properties" in first and "properties" in second:
        merged["properties"] = first["properties"] | second["properties"]
    if isinstance(first.get("required"), list) and isinstance(second.get("required"), list):
        merged["required"] = first["required"] + second["required"]
    elif not isinstance(merged.get("required", []), list):  # old drafts put `required: true` on the property itself
        del merged["required"]
    return merged


def _target(schema: Json, reference: str) -> Any:
    node: Any = schema if reference.startswith("#") else None
    for key in reference.split("/")[1:]:
        node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
