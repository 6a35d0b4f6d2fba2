"""Images and PDFs on every wire."""

import json

import pytest

from depone import Agent, Attachment, tool
from depone.testing import ScriptedServer, call
from tests.models import contracts
from tests.models.wires import enforcing, model_at, refusal
from tests.pictures import picture, scan

SCREEN, PHOTO, BILL = (
    Attachment(picture(), "screen.png"),
    Attachment(picture(1, format="JPEG")),
    Attachment(scan(), "bill.pdf"),
)
CHECKS = {
    "chat:m": contracts.check_chat,
    "openai:m": contracts.check_responses,
    "anthropic:m": contracts.check_anthropic,
}
AGENT = Agent("a", "Look.", tools=[tool(lambda n: [PHOTO, BILL][n], name="look", effect="read")])


async def last_body(name, task, *steps, **settings):
    with ScriptedServer([*steps, "Seen."]) as server:
        outcome = await AGENT.run(task, model=model_at(server, name, **settings))
        assert outcome.output == "Seen.", outcome.detail
    return server.bodies[-1]


@pytest.mark.parametrize("name", CHECKS)
async def test_attachments_in_a_task_and_in_results_fit_the_makers_types(name):
    body = await last_body(name, ["Compare these.", SCREEN, BILL], [call("look", n=0), call("look", n=1)])
    CHECKS[name](body)
    assert [json.dumps(body).count(each.base64) for each in (SCREEN, PHOTO, BILL)] == [1, 1, 2]
    if name == "chat:m":
        assert [message["role"] for message in body["messages"][-4:]] == ["tool", "tool", "user", "user"]


@pytest.mark.parametrize(
    ("name", "part"), [("gemini:m", "image_url"), ("mistral:m", "document_url"), ("openrouter:m", "file")]
)
async def test_each_service_gets_a_pdf_in_its_own_part(name, part):
    body = await last_body(name, BILL)
    assert [each["type"] for each in body["messages"][-1]["content"]] == [part, "text"]


async def test_ollama_gets_images_and_a_pdfs_pages():
    body = await last_body("ollama:m", [SCREEN, BILL], call("look", n=0))
    task, result = body["messages"][1], body["messages"][-1]
    assert (task["images"][0], len(task["images"])) == (SCREEN.base64, 3)
    assert (result["role"], result["images"]) == ("tool", [PHOTO.base64])


async def test_an_image_too_large_for_anthropic_is_scaled_down():
    large = Attachment(picture(size=(1700, 900)))
    sent = (await last_body("anthropic:m", large))["messages"][0]["content"][0]["source"]
    assert len(large.base64) > 5_000_000 > len(sent["data"])


async def test_a_server_that_refuses_pdfs_gets_their_pages():
    def rule(body):
        return refusal("unsupported content[].type") if '"file_data"' in json.dumps(body) else None

    with enforcing(rule, ["Seen."]) as server:
        assert (await AGENT.run(BILL, model=model_at(server, "chat:no-pdfs"))).output == "Seen."
    assert json.dumps(server.bodies[-1]).count("data:image/png") == 2


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("Invalid content type. image_url is only supported by certain models.", 400),
        ("No endpoints found that support image input", 404),
        ("image input is not supported - hint: if this is unexpected, you may need to provide the mmproj", 500),
        ("messages[1].content must be a string", 400),
    ],
)
async def test_a_model_that_cannot_see_fails_clearly_and_its_conversation_goes_on(words, status):
    def rule(body):
        return refusal(words, status) if "image_url" in json.dumps(body) else None

    with enforcing(rule, [call("look", n=0), "Describe it, please."]) as server:
        model = model_at(server, f"chat:blind-{len(words)}")
        failed = await AGENT.run(["Why?", SCREEN], model=model, conversation="c")
        assert (failed.reason, len(server.bodies)) == ("model_error", 1)
        assert "cannot see" in failed.detail and "screen.png" in failed.detail
        assert (await AGENT.run("And now?", model=model, conversation="c")).output == "Describe it, please."
    assert json.dumps(server.bodies[-1]).count("is not shown") == 2


async def test_one_bad_image_does_not_mark_a_model_as_unable_to_see():
    with ScriptedServer([refusal("You uploaded an unsupported image."), "Seen."]) as server:
        model = model_at(server, "chat:picky")
        assert "unsupported image" in (await AGENT.run(SCREEN, model=model)).detail
        assert (await AGENT.run(PHOTO, model=model)).output == "Seen."


async def test_a_fallback_that_sees_takes_over():
    with ScriptedServer(["Seen."]) as server:
        model = model_at(server, "chat:text", vision=False, fallback=model_at(server, "chat:eyes"))
        assert (await AGENT.run(SCREEN, model=model)).output == "Seen."
    assert [body["model"] for body in server.bodies] == ["eyes"]
