"""An output schema, cut down to the part of JSON Schema that providers' strict modes accept.

What is left out still holds: the system prompt states the whole schema, and the reply is checked against it.
"""

from typing import Any

from depone.core.encoding import Json

_KEPT = ("type", "enum", "const", "description")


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
