"""All three wires against llama.cpp and the real 135M model. Its answers are poor, so only their form is tested."""

from typing import Literal

import pytest
from pydantic import BaseModel

from depone import Agent, Message
from depone.models import ModelError, Request, build_model
from tests.models.test_histories import HISTORIES
from tests.models.wires import add, every_wire, run, streamed_and_not

pytest.importorskip("xllamacpp")


class Colour(BaseModel):
    colour: Literal["red", "blue"]


@pytest.fixture
async def model(name):
    local = build_model("local:tiny")
    await local.prepare(print)
    return build_model(name, base_url=local.server.url, api_key=local.server.key, temperature=0, max_tokens=24)


@every_wire
async def test_a_reply_is_the_same_streamed_or_whole_and_its_prompt_is_cached(model):
    question, shown = [Message("user", "What is the capital of France?")], []
    whole = await model.complete(Request("Be brief.", question, max_tokens=16))
    streamed = await model.complete(Request("Be brief.", question, max_tokens=16, on_text=shown.append))
    assert "Paris" in whole.message.content == streamed.message.content == "".join(shown)
    assert len(shown) > 1 and whole.stop == streamed.stop == "end"
    assert whole.usage.input_tokens == streamed.usage.input_tokens > streamed.usage.cached_tokens > 0
    assert 0 < whole.usage.output_tokens == streamed.usage.output_tokens <= 16


@every_wire
@streamed_and_not
async def test_a_reply_that_reaches_the_cap_says_so(model, streamed):
    story = [Message("user", "Tell a long story.")]
    reply = await model.complete(Request("", story, max_tokens=16, on_text=(lambda text: None) if streamed else None))
    assert (reply.stop, reply.usage.output_tokens) == ("length", 16)


@every_wire
async def test_tools_and_a_history_of_calls_are_accepted(model):
    history = [*HISTORIES["invented name"], *HISTORIES["lone surrogates"]]
    assert (await model.complete(Request("Add.", history, [add.spec], max_tokens=1))).usage.input_tokens > 50


@every_wire
async def test_a_prompt_past_the_window_is_a_context_error(model):
    with pytest.raises(ModelError) as raised:
        await model.complete(Request("", [Message("user", "word " * 9_000)]))
    assert raised.value.kind == "context"


@pytest.mark.parametrize("name", ["chat:m"])  # on its other two wires, llama.cpp ignores the schema
@streamed_and_not
async def test_the_server_holds_the_output_to_its_schema(model, streamed):
    outcome = await run(Agent("a", "Name a colour.", output=Colour), model, streamed)
    assert (outcome.status, outcome.usage.calls) == ("completed", 1)
