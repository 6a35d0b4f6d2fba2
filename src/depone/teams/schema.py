"""The JSON Schema of team files, for editors."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from depone.runtime.definitions.schemas import lean
from depone.teams import code
from depone.teams.spec import TeamFile
from depone.teams.toolbox import OPTIONS

_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def schema_text() -> str:
    models: dict[Any, None] = dict.fromkeys([TeamFile, *OPTIONS.values()])
    definitions = lean(models_json_schema([(model, "validation") for model in models])[1])["$defs"]
    own = {"type": "string", "pattern": code.REFERENCE}
    options = {name: {"$ref": f"#/$defs/{model.__name__}"} for name, model in OPTIONS.items()}
    with_options = {
        "type": "object",
        "maxProperties": 1,
        "properties": {name: {"anyOf": [reference, {"type": "null"}]} for name, reference in options.items()},
        "patternProperties": {code.REFERENCE: {"type": ["object", "null"]}},
        "additionalProperties": False,
    }
    one = [{"enum": list(OPTIONS)}, own]
    tools = definitions["Role"]["properties"]["tools"]
    tools["anyOf"] = [{"type": "array", "items": {"anyOf": [*one, with_options]}}, *one]
    top = definitions.pop("TeamFile")
    top["properties"]["version"] = {"enum": [1, "1"], "description": top["properties"]["version"]["description"]}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    schema = {"$schema": dialect, "title": "Depone team", **_allow_yaml_scalars({**top, "$defs": definitions})}
    return json.dumps(schema, indent=2) + "\n"


def _allow_yaml_scalars(part: Any) -> Any:
    """Widen the scalar types. An editor reads `3` as a number and `${N}` as text, but Depone lets the key decide."""
    if isinstance(part, list):
        return list(map(_allow_yaml_scalars, part))
    if not isinstance(part, dict):
        return part
    part = {key: _allow_yaml_scalars(value) for key, value in part.items()}
    if part.get("type") in ("integer", "number", "boolean"):
        about = {key: part.pop(key) for key in ("description", "default") if key in part}
        return {"anyOf": [part, _VARIABLE], **about}
    if part.get("type") == "string" and "pattern" not in part:
        part["type"] = ["string", "number", "boolean"]
    return part
