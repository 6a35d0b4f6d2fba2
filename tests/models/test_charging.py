"""The tokens charged are never fewer than the server sent, however a reply ends."""

import json

import pytest

from depone import Agent, Budget, ConfigError, team
from depone.models import build_model
from depone.testing import Cut, Events, Raw, ScriptedModel, ScriptedServer
from tests.models.wires import chat, model_at, run, streamed_and_not

WRITER = Agent("writer", "Write.")
TEXT = "word " * 100
ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def chat_deltas(delta):
    return "chat:m", [], {"choices": [{"delta": delta}]}


def anthropic_deltas(kind, field):
    start = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 9, "output_tokens": 1}}}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    piece = {"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: TEXT}}
    return "anthropic:m", [start, block], piece


STREAMS = {
    "chat text": chat_deltas({"content": TEXT}),
    "chat reasoning": chat_deltas({"reasoning_content": TEXT, "reasoning": TEXT}),
    "chat call": chat_deltas({"tool_calls": [{"index": 0, "function": {"arguments": TEXT}}]}),
    "anthropic text": anthropic_deltas("text_delta", "text"),
    "anthropic thinking": anthropic_deltas("thinking_delta", "thinking"),
    "anthropic call": anthropic_deltas("input_json_delta", "partial_json"),
    "responses text": ("openai:m", [], {"type": "response.output_text.delta", "delta": TEXT}),
    "responses call": ("openai:m", [], {"type": "response.function_call_arguments.delta", "delta": TEXT}),
}
every_stream = pytest.mark.parametrize(("name", "opening", "piece"), STREAMS.values(), ids=STREAMS)


@every_stream
async def test_a_stream_that_ends_in_an_error_is_charged_for_what_arrived_and_retried(name, opening, piece):
    with ScriptedServer([Events([*opening, *[piece] * 5, ERROR]), "Done."]) as server:
        outcome = await run(WRITER, model_at(server, name, price=(0, 1e6)), True, budget=Budget(cost=1e6))
    assert (outcome.output, outcome.usage.calls, outcome.usage.estimated_calls) == ("Done.", 2, 1)
    assert 500 <= outcome.usage.output_tokens == outcome.usage.cost < 1000


@every_stream
@pytest.mark.parametrize("ending", [[ERROR], [], ["{not json"]], ids=["error", "cut", "garbled"])
async def test_a_failed_stream_that_passed_the_cap_is_charged_in_full_and_stops_the_run(name, opening, piece, ending):
    with ScriptedServer([Events([*opening, *[piece] * 5, *ending])]) as server:
        outcome = await run(WRITER, model_at(server, name, max_tokens=200), True)
    assert outcome.reason == "token_budget" and "ignored the output cap" in outcome.detail
    assert outcome.usage.output_tokens >= 500


async def test_a_whole_reply_that_is_cut_is_charged_for_what_arrived():
    with ScriptedServer([Cut(Raw(chat({"content": TEXT * 20})))]) as server:
        outcome = await run(WRITER, model_at(server, max_tokens=200))
    assert outcome.reason == "token_budget" and outcome.usage.output_tokens >= 1000


@streamed_and_not
async def test_a_failed_response_is_charged_at_the_usage_that_it_reports(streamed):
    failed = {"status": "failed", "error": {"message": "Oops"}, "usage": {"input_tokens": 70, "output_tokens": 900}}
    step = Events([{"type": "response.failed", "response": failed}]) if streamed else Raw(failed)
    with ScriptedServer([step, "Done."]) as server:
        outcome = await run(WRITER, model_at(server, "openai:m"), streamed)
    assert outcome.usage.tokens == server.usage.tokens + 970


async def test_an_error_before_any_output_costs_no_tokens():
    with ScriptedServer([Events([ERROR]), Raw(json.dumps(ERROR)), "Done."]) as server:
        outcome = await run(WRITER, model_at(server), True)
    assert (outcome.usage.calls, outcome.usage.tokens) == (3, server.usage.tokens)


THOUGHTS = {
    "reasoning_content": ("chat:m", chat({"content": "Yes.", "reasoning_content": TEXT * 5})),
    "think tags": ("chat:m", chat({"content": f"<think>{TEXT * 5}</think>Yes."})),
    "input only": ("chat:m", chat({"content": "Yes.", "reasoning": TEXT * 5}, usage={"prompt_tokens": 5})),
    "thinking": (
        "anthropic:m",
        {
            "content": [{"type": "thinking", "thinking": TEXT * 5}, {"type": "text", "text": "Yes."}],
            "stop_reason": "end_turn",
        },
    ),
    "reasoning item": (
        "openai:m",
        {
            "output": [
                {"type": "reasoning", "summary": [{"text": TEXT * 5}]},
                {"type": "message", "content": [{"text": "Yes."}]},
            ]
        },
    ),
}


@streamed_and_not
@pytest.mark.parametrize(("name", "body"), THOUGHTS.values(), ids=THOUGHTS)
async def test_with_no_usage_reasoning_is_counted_and_an_ignored_cap_is_reported(name, body, streamed):
    with ScriptedServer([Raw(body)] * 2) as server:
        within = await run(WRITER, model_at(server, name, max_tokens=600), streamed)
        beyond = await run(WRITER, model_at(server, name, max_tokens=200), streamed)
    assert (within.output, within.usage.estimated_calls) == ("Yes.", 1) and 500 <= within.usage.output_tokens <= 600
    assert "ignored the output cap" in beyond.detail and beyond.usage.output_tokens >= 500


async def test_with_no_usage_a_reply_that_reached_the_cap_is_charged_the_cap():
    with ScriptedServer([Raw(chat({"content": ""}, "length"))]) as server:
        outcome = await run(Agent("writer", "Write.", max_steps=1), model_at(server, max_tokens=300))
    assert outcome.usage.output_tokens == 300


@team
async def scoped(run, task):
    return await run.scope("part", budget=Budget(cost=1)).ask(WRITER, task)


@pytest.mark.parametrize(
    ("target", "budget"),
    [(WRITER, Budget(cost=1)), (Agent("thrifty", "Write.", budget=Budget(cost=1)), None), (scoped, None)],
    ids=["run", "agent", "ask"],
)
async def test_an_unpriced_fallback_is_found_before_any_request(target, budget):
    with ScriptedServer([]) as server, pytest.raises(ConfigError, match='"chat:last", a fallback of chat:m'):
        spare = model_at(server, "chat:spare", price=(1, 1), fallback=model_at(server, "chat:last"))
        await target.run("Go.", model=model_at(server, price=(1, 1), fallback=spare), budget=budget)


async def test_a_custom_models_fallback_is_checked_before_any_request():
    model = ScriptedModel([])
    for fallback, problem in [(build_model("anthropic:m"), "needs a key"), (model, "lead back"), ("x", "be a Model")]:
        model.fallback = fallback
        with pytest.raises(ConfigError, match=problem):
            await WRITER.run("Go.", model=model)
