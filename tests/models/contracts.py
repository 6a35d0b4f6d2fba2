"""What each provider accepts: its SDK's request type, exactly, and the rules on order that no type can state."""

import functools
import json
import re
import types
import typing
from collections import abc

import typing_extensions


def check_request(body):
    """Raises AssertionError for a body that its provider would refuse. The wire is told from the body's shape."""
    json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    if "input" in body:
        check_responses(body)
    elif isinstance(body["messages"][0]["content"], list):
        check_anthropic(body)
    else:
        check_chat(body)


def check_chat(body):
    from openai.types.chat.completion_create_params import CompletionCreateParams

    assert not (problem := mismatch(body, CompletionCreateParams)), problem
    steps = []
    for message in body["messages"]:
        assert message["content"] or message.get("tool_calls"), "an empty message"
        steps.append(("result", message["tool_call_id"]) if message["role"] == "tool" else ("text", None))
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            assert len(call["id"]) <= 40
            check_name(call["function"]["name"])
            steps.append(("call", call["id"]))
    check_pairs(steps)
    for tool in body.get("tools", ()):
        check_name(tool["function"]["name"])


def check_responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParams

    assert not (problem := mismatch(body, ResponseCreateParams)), problem
    kinds = {"function_call": "call", "function_call_output": "result"}
    check_pairs((kinds.get(item["type"], "text"), item.get("call_id")) for item in body["input"])
    for item in body["input"]:
        if item["type"] == "function_call":
            assert isinstance(json.loads(item["arguments"]), dict)
            assert len(item["call_id"]) <= 64
            check_name(item["name"])
    for tool in body.get("tools", ()):
        check_name(tool["name"])


def check_anthropic(body):
    from anthropic.types.message_create_params import MessageCreateParams

    assert not (problem := mismatch(body, MessageCreateParams)), problem
    roles = [turn["role"] for turn in body["messages"]]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], roles
    assert json.dumps(body).count('"cache_control"') <= 4
    steps = []
    for block in (block for turn in body["messages"] for block in turn["content"]):
        if block["type"] == "tool_use":
            assert body.get("tools"), "calls, but no tools"
            assert re.fullmatch(r"[A-Za-z0-9_-]+", block["id"])
            check_name(block["name"])
            steps.append(("call", block["id"]))
        elif block["type"] == "tool_result":
            steps.append(("result", block["tool_use_id"]))
        elif block["type"] == "text":
            assert block["text"].strip(), "an empty text block"
            steps.append(("text", None))
    check_pairs(steps)
    for tool in body.get("tools", ()):
        check_name(tool["name"])
        assert tool["input_schema"]["type"] == "object"


def check_name(name):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), name


def check_pairs(steps):
    used, unanswered = set(), set()
    for kind, id in steps:
        if kind == "call":
            assert id and id not in used, f"the id {id!r} is empty or repeated"
            used.add(id)
            unanswered.add(id)
        elif kind == "result":
            assert id in unanswered, f"a result for {id!r}, which was not called"
            unanswered.remove(id)
        else:
            assert not unanswered, f"no result for {unanswered}"
    assert not unanswered, f"no result for {unanswered}"


def mismatch(value, annotation, path="body"):
    """Why the value is not of the type, or None. Pydantic would skip the SDKs' Iterables and their unknown keys."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in (object, typing.Any):
        return None
    if origin in (typing.Union, types.UnionType):
        problems = []
        for option in arguments:
            if not (problem := mismatch(value, option, path)):
                return None
            problems.append(problem)
        return max(problems, key=lambda problem: len(problem.split(":")[0]))
    if typing_extensions.is_typeddict(annotation) and isinstance(value, dict):
        fields, required = fields_of(annotation)
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{path}: unknown or missing {sorted(wrong)}"
        return first(mismatch(item, fields[name], f"{path}.{name}") for name, item in value.items())
    if origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        return first(mismatch(item, arguments[0], f"{path}[{index}]") for index, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return first(mismatch(item, arguments[1], f"{path}.{name}") for name, item in value.items())
    is_literal = origin in (typing.Literal, typing_extensions.Literal) and value in arguments
    fits = is_literal or type(value) is annotation or (annotation is float and type(value) is int)
    return None if fits else f"{path}: {value!r:.60} is not {annotation!s:.60}"


def first(problems):
    return next(filter(None, problems), None)


@functools.cache
def fields_of(typed_dict):
    marked = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    required = {name for name, hint in marked.items() if typing.get_origin(hint) is typing_extensions.Required}
    return typing_extensions.get_type_hints(typed_dict), required
