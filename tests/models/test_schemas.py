import json
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from depone import Agent, Claim, Tool
from depone.testing import ScriptedServer, call
from tests.models.contracts import check_request
from tests.models.wires import every_wire, model_at, now, run, streamed_and_not


class Part(BaseModel):
    title: str = Field(max_length=20)
    kind: Literal["a", "b"] = "a"


class Plan(BaseModel):
    first: Part = Field(description="Where to start.")
    default: list[Part | None] = Field(min_length=1)
    score: int = Field(default=1, ge=0)


class Tree(BaseModel):
    children: list["Tree"]


PLAN = {"first": {"title": "x", "kind": "b"}, "default": [None], "score": 2}


async def schema_sent(name, output, reply, tools=()):
    with ScriptedServer([reply]) as server:
        outcome = await run(Agent("a", "Plan.", output=output, tools=tools), model_at(server, name))
    assert outcome.status == "completed"
    check_request(server.bodies[0])
    return server.requests[0].schema


def objects_in(schema):
    found = []
    json.loads(json.dumps(schema), object_hook=lambda node: found.append(node) or node)
    return found


@pytest.mark.parametrize("name", ["openai:m", "openrouter:m", "anthropic:m"])
async def test_strict_modes_get_only_what_they_accept(name):
    schema = await schema_sent(name, Plan, PLAN)
    jsonschema.validate(PLAN, schema)
    for node in objects_in(schema):
        assert not {"maxLength", "minimum", "minItems"} & node.keys()
        assert "$ref" not in node or len(node) == 1
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert (node["required"] == list(node["properties"])) == (name != "anthropic:m")


@every_wire
async def test_claims_are_sent_as_a_native_schema(name):
    assert "Citation" in (await schema_sent(name, list[Claim], {"value": []}))["$defs"]


@pytest.mark.parametrize("name", ["openai:m", "anthropic:m"])
@pytest.mark.parametrize(
    ("output", "reply"), [(dict[str, int], {"a": 1}), (tuple[int, str], [1, "a"]), (list[Any], [1])]
)
async def test_a_type_that_strict_mode_would_narrow_is_left_to_the_prompt(name, output, reply):
    assert await schema_sent(name, output, reply) is None


async def test_a_recursive_type_is_native_only_where_that_is_supported():
    assert await schema_sent("anthropic:m", Tree, {"children": []}) is None
    schema = await schema_sent("openai:m", Tree, {"children": []})
    jsonschema.validate({"value": {"children": [{"children": []}]}}, schema)


@every_wire
async def test_a_compatible_server_is_not_sent_a_format_beside_tools(name):
    assert (await schema_sent(name, Plan, PLAN, [now]) is None) == (name == "chat:m")


TOOLS = {
    "math.sum": (
        {"type": "object", "properties": {"terms": {"type": "array", "items": {"type": "number"}}}},
        {"terms": [1, 2.0, -1e-7, 2**60]},
    ),
    "lookup": (
        {"properties": {"from": {"type": "string"}, "año": {}, "filter": {"type": "object"}}, "required": ["from"]},
        {"from": 'Zürich "HB"\n😀', "año": None, "filter": {"a": {"b": [True]}}},
    ),
    "either": ({"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": "007"}),
    "nothing": ({}, {}),
}


@every_wire
@streamed_and_not
async def test_arguments_reach_a_tool_unchanged_whatever_its_schema(name, streamed):
    received = {}

    def keeping(key):
        return lambda **arguments: received.update({key: arguments})

    tools = {key: Tool.from_schema(key, "", schema, keeping(key), effect="read") for key, (schema, _) in TOOLS.items()}
    with ScriptedServer([[call(tools[key].name, **given) for key, (_, given) in TOOLS.items()], "Done."]) as server:
        await run(Agent("a", "Call.", tools=list(tools.values())), model_at(server, name), streamed)
    assert {key: repr(got) for key, got in received.items()} == {key: repr(given) for key, (_, given) in TOOLS.items()}
    check_request(server.bodies[1])
