"""Images and PDFs in tasks and results: shown to the model, stored once, and there again after a resume."""

import contextlib
import io
import re
import sqlite3
from dataclasses import dataclass

import pypdf
import pytest
from PIL import Image
from pydantic import BaseModel

from depone import Agent, Attachment, Budget, Claim, ConfigError, Message, ToolResult, patterns, runs, team, tool
from depone.store.archive import export_run, import_run
from depone.store.connect import open_store
from depone.testing import ScriptedModel, call, claim, prompt_text
from depone.tools import files
from tests.pictures import picture, scan
from tests.tools.trying import results_of

DATA = picture()
SCREEN = Attachment(DATA, "screen.png")
PLAIN = Agent("a", "")


class Ticket(BaseModel):
    text: str
    screens: list[Attachment]


@dataclass
class Note:
    screen: Attachment


def seen(request):
    return [attachment.data for message in request.messages for attachment in message.attachments]


@pytest.mark.parametrize(
    ("task", "text"),
    [
        (SCREEN, "[image: screen.png]"),
        (("Why?", SCREEN), "Why?\n\n[image: screen.png]"),
        ({"why": SCREEN}, '{"why": "[image: screen.png]"}'),
        (Ticket(text="Why?", screens=[SCREEN]), '{"text": "Why?", "screens": ["[image: screen.png]"]}'),
        (Note(SCREEN), '{"screen": "[image: screen.png]"}'),
    ],
)
async def test_an_attachment_anywhere_in_a_task_reaches_the_model(task, text):
    model = ScriptedModel(["ok"])
    await PLAIN.run(task, model=model)
    assert (model.requests[0].messages[0].content, seen(model.requests[0])) == (text, [DATA])


@pytest.mark.parametrize(
    "result", [SCREEN, DATA, io.BytesIO(DATA), {"a": [DATA]}, ToolResult("Here.", attachments=[SCREEN]), Note(SCREEN)]
)
async def test_an_image_in_a_tools_result_is_attached(result):
    (message,) = await results_of([tool(lambda: result, name="get")], call("get"))
    assert ([each.id for each in message.attachments], "[image: " in message.content) == ([SCREEN.id], True)


async def test_other_bytes_are_described_and_never_spelt_out():
    values = [b"\xff\x00\xfe", DATA[:40], Image.new("RGB", (2, 2))]
    results = await results_of([tool(lambda n: values[n], name="get")], *(call("get", n=n) for n in range(3)))
    assert ("3 bytes of binary" in results[0].content, "damaged" in results[1].content) == (True, True)
    assert results[2].attachments[0].media_type == "image/png"
    with pytest.raises(ConfigError, match="Attachment"):
        await PLAIN.run(DATA, model=ScriptedModel([]))


def locked():
    writer = pypdf.PdfWriter(io.BytesIO(scan()))
    writer.encrypt("secret")
    writer.write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: Attachment(b""), "empty"),
        (lambda: Attachment(b"<svg onload='alert(1)'/>", "a.png"), "not a PNG"),
        (lambda: Attachment(DATA[:-200]), "damaged"),
        (lambda: Attachment(DATA + bytes(20_000_000)), "20 MB"),
        (lambda: Attachment(b"GIF89a\xff\xff\xff\xff" + picture(format="GIF")[10:]), "million pixels"),
        (lambda: Attachment(locked()), "password"),
        (lambda: Attachment("screen.png"), "from_path"),
        (lambda: Attachment.from_path("missing.png"), "missing.png"),
    ],
)
def test_what_cannot_be_attached_is_refused_with_the_cause(make, why):
    with pytest.raises(ConfigError, match=why):
        make()


OTHER = picture(1)
SENDER = Agent("sender", "", tools=[tool(lambda: Attachment(picture(2)), name="send", approval=True)])


@tool(effect="read")
def capture(like: Attachment) -> Attachment:
    return Attachment(OTHER, f"like {len(like.data)}.png")


@team
async def triage(run, task: Ticket):
    captured = await run.call(capture, like=task.screens[0])
    await run.board.write("screen", Attachment(picture(3)))
    answer = await run.ask(SENDER, task, given=[captured, (await run.board.read("screen")).value])
    return [answer.unwrap(), task.screens[0].data == DATA, captured.data == OTHER]


def send_then_count(request):
    return str(len(seen(request))) if request.messages[-1].role == "tool" else call("send")


def copies(path, data):
    """Count the rows of any table that hold the data."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        return sum(Attachment(data).base64[:200] in row for row in database.iterdump())


async def test_attachments_are_stored_once_and_survive_a_resume_a_fork_and_an_import(tmp_path):
    here, there, model = tmp_path / "here.db", tmp_path / "there.db", ScriptedModel(send_then_count)
    parked = await triage.run(Ticket(text="Why?", screens=[SCREEN, SCREEN]), model=model, store=here)
    async with open_store(here) as source, open_store(there) as target:
        await import_run(target, (await export_run(source, parked.run_id)).encode(), "run.json")
    for store in (there, here):
        done = await runs.approve(parked.run_id, team=triage, model=model, store=store)
        assert done.output == ["4", True, True], done.detail
        assert seen(model.requests[-1]) == [OTHER, picture(3), DATA, picture(2)]
    assert (await runs.replay(parked.run_id, team=triage, store=here)).output == done.output
    fork = await runs.fork(parked.run_id, team=triage, model=model, store=here, instructions={"sender": "New."})
    assert seen(model.requests[-1]) == [OTHER, picture(3), DATA]
    assert [copies(here, data) for data in (DATA, OTHER, picture(2))] == [1, 1, 1]
    async with open_store(here) as store:
        await store.delete([parked.run_id, fork.run_id])
    assert copies(here, DATA) == 0


async def test_later_turns_see_an_attachment_until_compaction_makes_it_a_reference_that_opens():
    model = ScriptedModel(lambda request: "ok")
    model.context_window = 5_000
    for n in range(5):
        await PLAIN.run([f"Photo {n}", Attachment(picture(n))], model=model, conversation="c")
    assert seen(model.requests[1]) == [picture(0), picture(1)]
    assert picture(0) not in seen(model.requests[-1]) and picture(4) in seen(model.requests[-1])

    def reopen(request):
        return call("read_artifact", id=re.search(r'id="(\w+)"', prompt_text(request))[1])

    model = ScriptedModel([reopen, "ok"])
    await PLAIN.run("The first again?", model=model, conversation="c")
    assert seen(model.requests[-1])[-1] == picture(0)


async def test_an_attachment_counts_against_the_budget_and_the_window():
    model = ScriptedModel(["ok"])
    assert (await PLAIN.run(SCREEN, model=model, budget=Budget(tokens=1_000))).reason == "token_budget"
    model.context_window = 8_000
    assert (await PLAIN.run(Attachment(scan(pages=9)), model=model)).reason == "context_limit"
    assert model.requests == []


async def test_a_critic_sees_the_tasks_attachment():
    @team
    async def reviewed(run, task):
        return await patterns.write_and_review(run, task, "notes", writer=PLAIN, critic=Agent("critic", ""))

    model = ScriptedModel(["A draft.", {"approved": True, "objections": []}])
    await reviewed.run(["Why?", SCREEN], model=model)
    assert [seen(request) for request in model.requests[:2]] == [[DATA], [DATA]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "docs").mkdir()
    (folder / "notes.md").write_text("Sales are charted in the report.\n")
    (folder / "chart.gif").write_bytes(picture(format="GIF"))
    writer = pypdf.PdfWriter()
    for _ in range(2):
        writer.add_blank_page(200, 200)
    writer.write(folder / "report.pdf")
    return folder


async def test_what_is_read_in_a_page_is_marked_as_unchecked_also_when_it_is_passed_on(folder):
    reader, writer = Agent("reader", "", tools=[files(folder)], output=Claim), Agent("writer", "", output=Claim)

    @team
    async def both(run, task):
        return await run.ask(writer, task, given=await run.ask(reader, task))

    read, invented = (claim(f"Sales were {n} units.", "report.pdf", f"Sales: {n} units") for n in (120, 999))
    looks = [call("read_file", source="report.pdf", page=2, image=True), call("read_file", source="chart.gif")]
    with ScriptedModel([looks, read, invented, read]) as model:
        outcome = await both.run("Sales?", model=model)
    assert len(seen(model.requests[1])) == 2
    assert outcome.output.checks == ["image"]
    assert outcome.output.citations[0].place == "report.pdf, page 2 (read from an image, not checked)"


async def test_a_model_that_cannot_see_cannot_cite_a_page_that_it_asked_for(folder):
    said = claim("Sales were 120 units.", "report.pdf", "Sales: 120 units")
    model = ScriptedModel([call("read_file", source="report.pdf", image=True), *[said] * 3])
    model.vision = False
    outcome = await Agent("reader", "", tools=[files(folder)], output=Claim).run("Sales?", model=model)
    assert (outcome.reason, outcome.claims) == ("invalid_output", [])
    assert "cannot see" in prompt_text(model.requests[1])


async def test_a_reference_from_outside_does_not_open_another_runs_file():
    model = ScriptedModel(lambda request: call("look_up") if len(request.messages) == 1 and request.tools else "ok")
    theirs = await PLAIN.run(SCREEN, model=model, conversation="north")
    reference = (await runs.get(theirs.run_id)).task

    for task in (reference, {"screens": [reference]}, Ticket(text="Why?", screens=[reference])):
        assert (await PLAIN.run(task, model=model, conversation="south")).reason == "model_error"
    await Agent("a", "", tools=[tool(lambda: reference, name="look_up", effect="read")]).run("Go.", model=model)
    assert "is not shown" in prompt_text(model.requests[-1])
    assert not any(seen(request) for request in model.requests[1:])


async def test_attachments_can_be_brought_from_elsewhere_in_a_history_or_from_stored_messages():
    model = ScriptedModel(lambda request: "ok")
    await PLAIN.run("And?", history=[Message("user", "See.", attachments=(SCREEN,))], model=model, conversation="c")
    assert seen(model.requests[-1]) == [DATA]
    (stored,) = (await runs.messages("c"))[0].attachments
    await PLAIN.run(["What is it?", stored], model=model)
    assert (seen(model.requests[-1]), stored.data) == ([DATA], DATA)


@pytest.mark.parametrize("place", ["board", "events"])
async def test_an_attachment_in_a_shared_place_reaches_other_runs(place):
    @team
    async def post(run, screen):
        if place == "board":
            await run.board.shared("all").write("screen", screen)
        else:
            await run.events.shared("all").topic("screens").publish(screen)

    @team
    async def look(run, task):
        if place == "board":
            return await run.ask(PLAIN, await run.board.shared("all").read("screen"))
        return await run.ask(PLAIN, (await run.events.shared("all").topic("screens").history())[0].body)

    model = ScriptedModel(["ok"])
    (await post.run(SCREEN, model=model)).unwrap()
    (await look.run("", model=model)).unwrap()
    assert seen(model.requests[0]) == [DATA]
