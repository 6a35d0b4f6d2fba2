"""Each provider's own rules, enforced by a loopback server."""

import json
import re

import pytest
from aiohttp import web
from pydantic import BaseModel

from depone import Agent, Budget, Message, Usage, team
from depone.models import Request, ToolCall, build_model
from depone.testing import Events, Raw, ScriptedServer, call
from tests.models.contracts import check_request
from tests.models.wires import ADDER, add, chat, enforcing, model_at, refusal, results, run, serving, streamed_and_not

HANDED_OVER = [
    Message("user", "Add."),
    Message("assistant", calls=(ToolCall("toolu_01-x", "add", '{"a":1,"b":2}'),), model="anthropic:m"),
    Message("tool", "3", call_id="toolu_01-x"),
    Message("user", "Again."),
    Message("assistant", "3", model="anthropic:m"),
]


class Total(BaseModel):
    total: int


TOTALLER = Agent("totaller", "Add.", tools=[add], output=Total)


def assistants(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


async def continued(agent, model):
    @team
    async def hand_off(run, task):
        return await run.ask(agent, task, history=HANDED_OVER)

    return await hand_off.run("Go on.", model=model)


@pytest.mark.parametrize(("name", "refusals"), [("deepseek:m", 0), ("chat:m", 1)])
async def test_deepseek_gets_reasoning_on_every_assistant_turn(name, refusals):
    def rule(body):
        if body.get("tools") and not all(message.get("reasoning_content") for message in assistants(body)):
            return refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
        return None

    script = [Raw(chat({"content": "Three.", "reasoning_content": "Hmm."})), {"total": 3}]
    with enforcing(rule, script) as server:
        outcome = await continued(TOTALLER, model_at(server, name))
    assert (outcome.output, len(server.bodies)) == (Total(total=3), 2 + refusals)
    assert assistants(server.bodies[-1])[-1]["reasoning_content"] == "Hmm."


@pytest.mark.parametrize(("name", "refusals"), [("mistral:m", 0), ("chat:m", 2)])
async def test_mistral_gets_its_own_form_of_ids_and_alternating_roles(name, refusals):
    def rule(body):
        messages = body["messages"]
        ids = [entry["id"] for message in messages for entry in message.get("tool_calls", ())]
        assert ids == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        if bad := [id for id in ids if not re.fullmatch("[a-zA-Z0-9]{9}", id)]:
            return refusal(f"Tool call id was {bad[0]} but must be a-z, A-Z, 0-9, with a length of 9.")
        if "tool user" in " ".join(message["role"] for message in messages):
            return refusal("Unexpected role 'user' after role 'tool'")
        return None

    with enforcing(rule, ["Done."]) as server:
        assert (await continued(ADDER, model_at(server, name))).output == "Done."
    assert len(server.bodies) == 1 + refusals


async def test_gemini_through_openrouter_gets_a_signature_on_every_call():
    def rule(body):
        for message in assistants(body):
            signed = [part["id"] for part in message.get("reasoning_details", ()) if part.get("data")]
            if message.get("tool_calls") and message["tool_calls"][0]["id"] not in signed:
                return refusal("Provider returned error", metadata={"raw": "missing a thought_signature"})
        return None

    own = [{"type": "reasoning.encrypted", "id": "c", "data": "real"}]
    calls = [{"id": "c", "function": {"name": "now", "arguments": "{}"}}]
    with enforcing(rule, [Raw(chat({"tool_calls": calls, "reasoning_details": own})), "Noon.", "Yes."]) as server:
        model = model_at(server, "openrouter:google/gemini-3-pro")
        outcome = await continued(ADDER, model)
        await model.complete(Request("Another agent's prompt.", outcome.messages))
    assert (outcome.output, len(server.bodies)) == ("Noon.", 3)
    assert assistants(server.bodies[-1])[-2]["reasoning_details"] == own


@streamed_and_not
@pytest.mark.parametrize(
    ("generation", "told"),
    [
        ('<function=add{"a": 1, "b": }</function>', "add did not run"),
        ('{"name": "add", "arguments": {"a": "one"}}', "invalid arguments"),
        ('{"name": "browser.open", "arguments": {}}', 'no tool "browser.open"'),
        (None, "Your tools are"),
    ],
)
async def test_a_call_that_groq_could_not_parse_is_corrected(generation, told, streamed):
    failed = refusal("Failed to call a function.", code="tool_use_failed", failed_generation=generation)
    with ScriptedServer([Events([failed.body]) if streamed else failed, call("add", a=1, b=2), "3"]) as server:
        outcome = await run(ADDER, model_at(server, "groq:m"), streamed)
    assert (outcome.output, outcome.usage.estimated_calls) == ("3", 1)
    assert told in results(server.requests[1])[0]
    check_request(server.bodies[1])


async def test_a_model_that_only_writes_malformed_calls_is_stopped():
    with ScriptedServer(lambda request: refusal("Failed.", code="tool_use_failed")) as server:
        assert (await run(ADDER, model_at(server, "groq:m"))).reason == "invalid_tool"


async def test_json_that_groq_refused_is_corrected():
    failed = refusal("Failed to generate JSON.", code="json_validate_failed", failed_generation='{"total": "x"}')
    with ScriptedServer([failed, {"total": 3}]) as server:
        outcome = await run(Agent("a", "Add.", output=Total), model_at(server, "groq:m"))
    assert outcome.output == Total(total=3) and "total" in server.requests[1].messages[-1].content


async def test_openai_refusing_tools_on_chat_completions_is_answered_with_the_way_that_works():
    def rule(body):
        if "messages" in body and body.get("tools") and body.get("reasoning_effort") != "none":
            return refusal(
                "Function tools with reasoning_effort are not supported for gpt-6 in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
        return None

    with enforcing(rule, ["Done.", "Done."]) as server:
        assert "use openai:gpt-6" in (await run(ADDER, model_at(server, "chat:gpt-6"))).detail
        assert (await run(ADDER, model_at(server, "openai:gpt-6"))).output == "Done."
        assert (await run(ADDER, model_at(server, "chat:gpt-6", reasoning_effort="none"))).output == "Done."


@pytest.mark.parametrize(
    "path", ["", "/", "/openai", "/openai/v1/", "/openai/deployments/d/chat/completions?api-version=2024-10-21"]
)
@pytest.mark.parametrize(("key", "header"), [("k", ("api-key", "k")), ("a.b.c", ("authorization", "Bearer a.b.c"))])
async def test_azure_is_reached_on_its_responses_api_from_any_address_that_its_portal_shows(
    path, key, header, monkeypatch
):
    async def handle(request):
        check_request(await request.json())
        if request.path_qs != "/openai/v1/responses" or request.headers.get(header[0]) != header[1]:
            return web.Response(status=404)
        return web.json_response({"output": [{"type": "message", "content": [{"text": "Done."}]}]})

    async with serving(handle) as port:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"http://127.0.0.1:{port}{path}")
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", key)
        assert (await run(ADDER, "azure:mine")).output == "Done."


@streamed_and_not
@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.75),
        ({"cost": 0, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": None}}, 0.5),
    ],
)
async def test_openrouter_is_charged_with_the_users_own_provider_bill(fields, cost, streamed):
    calls = [{"id": "c", "function": {"name": "now", "arguments": "{}"}}]
    usage = {"prompt_tokens": 9, "completion_tokens": 2, **fields}
    with ScriptedServer([Raw(chat({"tool_calls": calls}, usage=usage))]) as server:
        outcome = await run(ADDER, model_at(server, "openrouter:openai/gpt-5"), streamed, budget=Budget(cost=0.4))
    assert (outcome.reason, outcome.usage.cost) == ("cost_budget", cost)


def claude(refused):
    def rule(body):
        check_request(body)
        thinking = body.get("thinking", {})
        if thinking.get("type") == "adaptive" in refused:
            return refusal("adaptive thinking is not supported on this model")
        if "adaptive" in refused and "effort" in body.get("output_config", {}):
            return refusal("This model does not support the effort parameter.")
        if thinking.get("type") in refused:
            return refusal(f'"thinking.type.{thinking["type"]}" is not supported for this model.')
        if not 1024 <= thinking.get("budget_tokens", 1024) < max(body["max_tokens"], 1025):
            return refusal("`max_tokens` must be greater than `thinking.budget_tokens`")
        return None

    return rule


@pytest.mark.parametrize(
    ("refused", "settings", "thinking"),
    [
        (["adaptive"], {"reasoning_effort": "high"}, "enabled"),
        (["adaptive"], {"reasoning_effort": "max", "max_tokens": 2000}, "enabled"),
        (["adaptive"], {"reasoning_effort": "low", "max_tokens": 500}, None),
        (["enabled", "disabled"], {"reasoning_effort": "none"}, None),
        (["enabled", "disabled"], {"reasoning_effort": "high"}, "adaptive"),
    ],
)
async def test_claude_gets_a_kind_of_thinking_that_it_accepts(refused, settings, thinking):
    with enforcing(claude(refused), [call("add", a=1, b=2), {"total": 3}]) as server:
        outcome = await run(TOTALLER, model_at(server, "anthropic:claude", **settings))
    assert outcome.output == Total(total=3) and len(server.bodies) <= 3
    assert server.bodies[-1].get("thinking", {}).get("type") == thinking
    assert "total" in json.dumps(server.bodies[-1]["output_config"])


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("gemini:models/gemini-2.5-flash", "gemini:gemini-2.5-flash"),
        ("openrouter:openai/gpt-5:nitro", "openai:gpt-5"),
        ("openrouter:openai/gpt-5:floor:online", "openai:gpt-5"),
        ("vertex:google/gemini-2.5-flash", "gemini:gemini-2.5-flash"),
        ("vertex:claude-haiku-4-5@20251001", "anthropic:claude-haiku-4-5"),
        ("azure:gpt-5", "openai:gpt-5"),
    ],
)
def test_a_price_is_found_under_each_spelling_of_a_name(name, plain):
    usage = Usage(input_tokens=1000, output_tokens=1000)
    assert build_model(name, base_url="http://127.0.0.1:9").price(usage) == build_model(plain).price(usage) > 0
