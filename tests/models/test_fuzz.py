import json
import random

import pytest
from aiohttp import web

from depone import Message, Usage
from depone.core.messages import ToolCall
from depone.models import ModelError, Reply, Request, build_model
from depone.models.wires.think_tags import AnswerStream, answer_in
from depone.models.wires.transport import EventStream
from depone.testing.server_wires import WIRES
from tests.models.test_histories import REASONING, THINKING
from tests.models.wires import serving, streamed_and_not

REPLY = Reply(Message("assistant", "Adding.", (ToolCall("a", "add", '{"a":1}'),)), Usage(0, 9, 5))
ROUNDS = 200
JUNK = [None, "", "x", "\ud800", -1, 1.5, float("nan"), True, [], [None], [[]], {}, {"type": []}, 10**30]


def cut_anywhere(data, rng):
    places = sorted(rng.sample(range(1, len(data)), min(len(data) - 1, rng.randint(0, 30))))
    return [data[start:end] for start, end in zip([0, *places], [*places, len(data)], strict=True)]


def test_events_do_not_depend_on_line_endings_or_where_the_bytes_are_cut():
    rng = random.Random(1)
    text = '\ufeffdata: {"a": "é😀\u2028"}\n\n: comment\n\nevent: x\ndata:one\ndata:two\nid: 3\n\n\n\ndata: [DONE]\n\n'
    for _ in range(500):
        stream, data = EventStream(), text.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode()
        events = [event for chunk in cut_anywhere(data, rng) for event in stream.feed(chunk)]
        assert events == ['{"a": "é😀\u2028"}', "one\ntwo", "[DONE]"]


@pytest.mark.parametrize(
    ("text", "unopened"),
    [
        (" <think>a < b</think>\n\nYes <think>", False),
        ("a</thin</think> Yes", True),
        ("Plain.", True),
        ("<b>Hi", False),
    ],
)
def test_a_reader_sees_the_answer_wherever_the_text_is_cut(text, unopened):
    rng = random.Random(2)
    for _ in range(100):
        shown = []
        stream = AnswerStream(shown.append, unopened=unopened)
        for piece in cut_anywhere(text, rng):
            stream.feed(piece)
        stream.finish(text)
        assert "".join(shown) == answer_in(text)


def spoilt(value, rng):
    """A copy with one part, at any depth, replaced by junk or left out."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(JUNK)
    copy = value.copy()
    place = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if rng.random() < 0.15:
        del copy[place]
    else:
        copy[place] = spoilt(copy[place], rng)
    return copy


@streamed_and_not
@pytest.mark.parametrize(
    ("name", "path", "parts"),
    [
        ("chat:m", "completions", {}),
        ("openai:m", "responses", {"output": REASONING}),
        ("anthropic:m", "messages", {"content": THINKING}),
    ],
)
async def test_a_spoilt_reply_is_a_model_error_or_can_be_recorded_and_sent_back(name, path, parts, streamed):
    rng, wire = random.Random(3), WIRES[path]
    document = wire.write(REPLY, "m") | parts

    async def answer(request):
        if not streamed:
            return web.json_response(spoilt(document, rng))
        events = [event for event in wire.stream(document) if event != "[DONE]"]
        place = rng.randrange(len(events))
        events[place] = spoilt(events[place], rng)
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")

    history, refused = [], 0
    async with serving(answer) as port:
        model = build_model(name, base_url=f"http://127.0.0.1:{port}", api_key="test-key")
        for _ in range(ROUNDS):
            try:
                reply = await model.complete(Request("", history, on_text=(lambda text: None) if streamed else None))
            except ModelError:
                refused += 1
                continue
            stored = json.dumps({**reply.message.__plain__(), "model": name}, allow_nan=False)
            history = [Message.from_plain(json.loads(stored))]
    assert 0 < refused < ROUNDS
