"""Making room in a small context window."""

import itertools
import re

import pytest

from depone import Agent, Claim, ConfigError, Evidence, Message, runs, team, tool
from depone.models import ModelError, build_model
from depone.testing import Raw, ScriptedModel, ScriptedServer, call, claim, prompt_text

WINDOW = 8_000
FIRST = claim("The gate code is 4711.", "page-0", "The gate code is 4711")


@tool(effect="read", source=True)
def read(page: int) -> list[Evidence]:
    return [Evidence(f"page-{page}", f"The gate code is {4711 + page}. " + f"Filler for page {page}. " * 180)]


class Reader:
    """Reads `steps` pages and then answers. Like a server, it refuses a request that does not fit."""

    def __init__(self, steps, answer=FIRST, *, window=WINDOW, at_once=1):
        self.steps, self.answer, self.at_once = steps, answer, at_once
        self.read = self.summaries = 0
        self.fails_at = None
        self.model = ScriptedModel(self._reply)
        self.model.context_window = window

    def _reply(self, request):
        if len(self.model.requests) == self.fails_at:
            raise ModelError("rejected", "The key has expired.")
        calls = [each.id for message in request.messages for each in message.calls]
        assert calls == [message.call_id for message in request.messages if message.role == "tool"]
        assert request.messages[0].role == "user"
        if len(prompt_text(request)) / 4 > WINDOW:
            raise ModelError("context", "The prompt is too long.")
        if "You write a summary" in request.system:
            self.summaries += 1
            return "Several pages were read."
        if self.read >= self.steps:
            return self.answer(request) if callable(self.answer) else self.answer
        self.read += self.at_once
        return [call("read", page=self.read - n - 1) for n in range(self.at_once)]


researcher = Agent("researcher", "Find the code.", tools=[read], output=Claim, max_steps=99)


@pytest.mark.parametrize("window", [WINDOW, None], ids=["known window", "unknown window"])
async def test_a_long_tool_loop_finishes_with_a_citation_from_its_first_step(window):
    reader = Reader(60, window=window)
    outcome = await researcher.run("What is the first code?", model=reader.model)

    assert outcome.output.citations[0].source == "page-0" and reader.summaries > 0
    assert outcome.usage.calls == len(reader.model.requests)
    assert len({passage.source for passage in outcome.evidence}) == 60
    steps = [request for request in reader.model.requests if request.tools]
    assert all("What is the first code?" in prompt_text(request) for request in steps)
    extended = sum(b.messages[: len(a.messages)] == a.messages for a, b in itertools.pairwise(steps))
    assert extended > len(steps) / 2
    assert (await runs.replay(outcome.run_id, team=researcher)).output == outcome.output


async def test_references_come_before_any_summary_and_can_be_read_back():
    reader = Reader(8)

    def answer(request):
        if "Filler for page 0" in request.messages[-1].content:
            return FIRST
        return call("read_artifact", id=re.search(r'id="(\w+)"', prompt_text(request))[1])

    reader.answer = answer
    assert (await researcher.run("Go.", model=reader.model)).status == "completed"
    assert reader.summaries == 0


async def test_one_step_with_more_results_than_fit_does_not_end_the_agent():
    assert (await researcher.run("Go.", model=Reader(12, at_once=12).model)).status == "completed"


async def test_a_resume_pays_for_no_summary_again_and_sends_the_same_messages():
    whole, stopped = Reader(45), Reader(45)
    await researcher.run("Go.", model=whole.model)
    stopped.fails_at = 45
    first = await researcher.run("Go.", model=stopped.model)
    stopped.fails_at = None
    stopped.model.requests.pop()
    await runs.resume(first.run_id, team=researcher, model=stopped.model)
    assert first.reason == "model_error" and whole.summaries > 0
    assert list(map(prompt_text, stopped.model.requests)) == list(map(prompt_text, whole.model.requests))


async def test_it_can_be_turned_off_or_replaced():
    assert (await researcher.replace(compaction=False).run("Go.", model=Reader(9).model)).reason == "context_limit"
    reader = Reader(20)
    outcome = await researcher.replace(compaction=lambda messages: messages[-3:]).run("Go.", model=reader.model)
    assert (outcome.status, reader.summaries) == ("completed", 0)
    with pytest.raises(ConfigError, match="True, False or a function"):
        researcher.replace(compaction="off")


@pytest.mark.parametrize("window", [WINDOW, None], ids=["known window", "unknown window"])
async def test_a_history_many_times_the_window_is_summarized_in_parts(window):
    reader = Reader(0, "Done.", window=window)
    history = [Message("assistant" if n % 2 else "user", "word " * 1_000) for n in range(30)]
    assert (await Agent("host", "Help.").run("Now?", history=history, model=reader.model)).output == "Done."
    assert reader.summaries > 3


async def test_a_late_turn_of_a_conversation_can_cite_the_first():
    reader = Reader(1)
    await researcher.run("What is the code?", conversation="c", model=reader.model)
    for turn in range(12):
        outcome = await researcher.run(f"Turn {turn}. " + "word " * 700, conversation="c", model=reader.model)
        assert outcome.status == "completed", outcome.detail
    assert 0 < reader.summaries < 6 and not outcome.evidence


@pytest.mark.parametrize("window", [WINDOW, None], ids=["known window", "unknown window"])
async def test_a_message_that_can_never_fit_ends_its_own_turn_and_no_later_one(window):
    reader, host = Reader(0, "Fine.", window=window), Agent("host", "Help.")
    await host.run("Hello. " * 900, conversation="c", model=reader.model)
    huge = await host.run("word " * 30_000, conversation="c", model=reader.model)
    assert (huge.reason, reader.summaries) == ("context_limit", 0 if window else 1)
    assert (await host.run("Sorry.", conversation="c", model=reader.model)).output == "Fine."


async def test_earlier_copies_of_the_current_message_are_summarized_like_any_other():
    reader, host = Reader(0, "Fine."), Agent("host", "Help.")
    for _ in range(14):
        outcome = await host.run("again " * 500, conversation="c", model=reader.model)
        assert outcome.output == "Fine.", outcome.detail
    assert reader.summaries <= 4


async def test_a_warning_after_a_step_does_not_cost_the_model_that_steps_results():
    for steps in range(4, 9):
        reader = Reader(steps)
        assert (await researcher.replace(max_steps=steps + 1).run("Go.", model=reader.model)).status == "completed"
        last = reader.model.requests[-1]
        assert last.messages[-1].role == "user" and f"Filler for page {steps - 1}. " * 50 in prompt_text(last)


@pytest.mark.parametrize("wire", ["chat", "openai", "anthropic"])
@pytest.mark.parametrize("settings", [{"context_window": WINDOW}, {}], ids=["known window", "unknown window"])
async def test_a_result_that_alone_overflows_the_window_is_cut_short_and_can_be_read_on(wire, settings):
    log = "".join(f"{n:05d}," for n in range(950 if settings else 3_000))

    def reply(request):
        text = prompt_text(request)
        if (digits := sum(map(str.isdigit, text))) + (len(text) - digits) / 4 > WINDOW:
            return Raw({"error": {"message": "The prompt is too long."}}, 400)
        if not request.tools:
            return "The log was read."
        if len(request.messages) == 1:
            return call("dump")
        if log[-12:] in text:
            return "Read."
        id, start = re.findall(r'id="(\w+)", start=(\d+)', text)[-1]
        return call("read_artifact", id=id, start=int(start))

    agent = Agent("a", "Read the log. " * 1_000, tools=[tool(lambda: log, name="dump", effect="read")])
    with ScriptedServer(reply) as server:
        model = build_model(f"{wire}:scripted", base_url=server.url, api_key="none", **settings)
        outcome = await agent.run("Go.", model=model)
    assert outcome.output == "Read.", outcome.detail


async def test_a_team_that_words_its_own_answer_does_not_summarize_the_whole_conversation_in_every_turn():
    @team
    async def desk(run, message):
        return (await run.ask(Agent("host", "Help."), f"Answer: {message}", history=run.history)).unwrap() + "!"

    reader = Reader(0, "Fine")
    for turn in range(14):
        assert (await desk.run(f"{turn} " + "again " * 500, conversation="c", model=reader.model)).output == "Fine!"
    assert 0 < reader.summaries <= 4 and len(await runs.messages("c")) == 28
    assert "Several pages" in prompt_text(reader.model.requests[-1])
