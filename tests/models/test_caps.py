"""Servers that count the output cap against a limit, in their own words, and replies that the cap cuts off."""

import pytest

from depone import Agent, Budget, Message, Usage
from depone.models import Reply
from depone.testing import Raw, ScriptedServer, call
from tests.models.wires import ADDER, enforcing, every_wire, model_at, refusal, run

LIMIT = 3000
REFUSALS = {
    "groq per minute": (
        413,
        "Request too large for model `m` in organization `org_01` service tier `on_demand` on tokens per minute "
        "(TPM): Limit {limit}, Requested {total}, please reduce your message size and try again.",
    ),
    "openai per minute": (429, "Request too large for m on tokens per min (TPM): Limit {limit}, Requested {total}."),
    "openrouter balance": (
        402,
        "This request requires more credits, or fewer max_tokens. You requested up to {cap} tokens, but can only "
        "afford {room}.",
    ),
    "openrouter window": (
        400,
        "This endpoint's maximum context length is {limit} tokens. However, you requested about {total} tokens "
        "({prompt} of text input, {cap} in the output).",
    ),
    "vllm 0.8": (
        400,
        "This model's maximum context length is {limit} tokens. However, you requested {total} tokens ({prompt} in "
        "the messages, {cap} in the completion).",
    ),
    "vllm 0.11": (
        400,
        "'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum context length is {limit} "
        "tokens and your request has {prompt} input tokens ({cap} > {limit} - {prompt}).",
    ),
    "vllm 0.20": (
        400,
        "This model's maximum context length is {limit} tokens. However, you requested {cap} output tokens and your "
        "prompt contains at least 1 input tokens, for a total of at least 3001 tokens.",
    ),
    "anthropic window": (400, "input length and `max_tokens` exceed context limit: {prompt} + {cap} > {limit}"),
    "groq model": (400, "`max_tokens` must be less than or equal to `{room}`"),
    "openai model": (400, "max_tokens is too large: {cap}. This model supports at most {room} completion tokens."),
    "deepseek model": (400, "Invalid max_tokens value, the valid range of max_tokens is [1, {room}]"),
    "anthropic model": (400, "max_tokens: {cap} > {room}, which is the maximum allowed number of output tokens"),
    "dashscope model": (400, "InvalidParameter: Range of max_tokens should be [1, {room}]"),
    "vllm model length": (400, "max_tokens={cap} cannot be greater than max_model_len=max_total_tokens={limit}."),
    "vllm no space": (400, "max_tokens={cap}cannot be greater than max_model_len=max_total_tokens={limit}."),
    "tgi": (
        422,
        "`inputs` tokens + `max_new_tokens` must be <= {limit}. Given: {prompt} `inputs` tokens and {cap} "
        "`max_new_tokens`",
    ),
    "no limit named": (422, "max_new_tokens={cap} is too large"),
}


def limited(form, prompt):
    status, message = REFUSALS[form]

    def rule(body):
        cap = body["max_tokens"]
        sizes = {"limit": LIMIT, "cap": cap, "prompt": prompt, "total": prompt + cap, "room": max(0, LIMIT - prompt)}
        return refusal(message.format(**sizes), status) if prompt + cap > LIMIT else None

    return rule


@pytest.mark.parametrize("form", REFUSALS)
@pytest.mark.parametrize("name", ["chat:m", "chat:qwen3"])
async def test_a_refused_cap_is_lowered_to_fit_and_later_steps_start_from_it(form, name):
    with enforcing(limited(form, 100), [call("now"), "Noon."]) as server:
        outcome = await run(ADDER, model_at(server, name))
    assert outcome.output == "Noon."
    *refused, first, second = (request.max_tokens for request in server.requests)
    assert len(refused) <= 3 and first >= 2000 and second >= 1000


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ("groq per minute", "context_limit"),
        ("openai per minute", "context_limit"),
        ("vllm 0.8", "context_limit"),
        ("openrouter balance", "model_error"),
    ],
)
async def test_a_prompt_that_leaves_no_room_is_not_sent_again(form, reason):
    with enforcing(limited(form, 5000), []) as server:
        outcome = await run(ADDER, model_at(server))
    assert (outcome.reason, len(server.requests)) == (reason, 1)


async def test_a_limit_that_is_only_used_up_for_now_leaves_the_cap_alone():
    busy = refusal("Rate limit reached on tokens per minute (TPM): Limit 30000, Used 25747, Requested 16000.", 429)
    with ScriptedServer([busy, "Done."]) as server:
        await run(ADDER, model_at(server, "chat:gpt-5"))
    assert [request.max_tokens for request in server.requests] == [16_000, 16_000]


def needing(tokens):
    def answer(request):
        written = min(tokens, request.max_tokens)
        is_whole = written == tokens
        usage = Usage(input_tokens=10, output_tokens=written)
        return Reply(Message("assistant", "Whole." if is_whole else "Hal"), usage, "end" if is_whole else "length")

    return answer


WRITER = Agent("writer", "Write.")


@every_wire
async def test_a_reply_that_was_cut_off_is_asked_for_again_with_a_larger_cap(name):
    with ScriptedServer(needing(20_000)) as server:
        outcome = await run(WRITER, model_at(server, name))
    assert [request.max_tokens for request in server.requests] == [4096, 16_384, 32_000]
    assert [message.content for message in outcome.messages] == ["Go.", "Whole."]
    assert outcome.usage.tokens == server.usage.tokens


@pytest.mark.parametrize(
    ("settings", "budget"),
    [({"max_tokens": 4096}, None), ({"context_window": 4000}, None), ({}, Budget(tokens=9000))],
    ids=["cap", "window", "budget"],
)
async def test_the_cap_is_not_raised_past_what_the_user_allows(settings, budget):
    with ScriptedServer([needing(5000), "Short."]) as server:
        outcome = await run(WRITER, model_at(server, **settings), budget=budget)
    assert outcome.output == "Short." and "more briefly" in server.requests[1].messages[-1].content
    assert server.requests[1].max_tokens <= 4096


async def test_a_raised_cap_that_the_server_refuses_settles_at_its_limit():
    def rule(body):
        return Raw({"message": "max_tokens must be at most 6000"}, 400) if body["max_tokens"] > 6000 else None

    with enforcing(rule, [needing(7000), needing(7000), "Short."]) as server:
        assert (await run(WRITER, model_at(server))).output == "Short."
    assert [request.max_tokens for request in server.requests] == [4096, 16_384, 6000, 4096]


async def test_a_resumed_run_starts_from_the_cap_that_had_been_raised():
    with ScriptedServer([needing(5000), Raw("Bad key.", 401), needing(5000)]) as server:
        outcomes = [await run(WRITER, model_at(server), run_id="r") for _ in range(2)]
    assert [outcome.output for outcome in outcomes] == [None, "Whole."]
    assert [request.max_tokens for request in server.requests] == [4096, 16_384, 16_384]


@pytest.mark.parametrize(("effort", "output"), [("none", "Noon."), ("high", None)])
async def test_a_model_that_refuses_any_reasoning_effort_works_only_with_reasoning_off(effort, output):
    def rule(body):
        return refusal("`reasoning_effort` is not supported with this model") if "reasoning_effort" in body else None

    with enforcing(rule, ["Noon."]) as server:
        outcome = await run(ADDER, model_at(server, "groq:llama", reasoning_effort=effort))
    assert outcome.output == output
