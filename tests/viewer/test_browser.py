import asyncio
import re
import threading

import pytest
from playwright.sync_api import expect

from depone import Agent, Attachment, team, teams, tool
from depone.testing import ScriptedModel, call, claim
from tests.cli.commands import depone
from tests.pictures import picture, scan
from tests.viewer.looking import QUOTE, go_to, research, shop

pytestmark = pytest.mark.xdist_group("browser")

VIEWS = ["Answer", "Timeline", "Tree", "Blackboard", "Messages", "Usage", "Diagnosis"]
MARKUP = '</script><script>alert("hi")</script> <img src="picture.png" onerror="alert(1)"> ![x](picture.png) <!--'


def test_a_citation_leads_to_its_line_as_it_was_read_and_then_to_the_agent_that_read_it(viewer, tab, tmp_path):
    ask, model = research(tmp_path)
    viewer.run(ask, "How long?", "cited/?#..", model=model)
    (tmp_path / "refunds.md").write_text("Refunds take a year now.")

    tab.goto(viewer.link_to("cited/?#.."))
    tab.get_by_role("link", name="Citation 1: refunds.md:5").click()
    panel = tab.get_by_role("complementary")
    expect(panel.locator("[data-line='5'] mark")).to_have_text(QUOTE)
    expect(panel).to_contain_text("Never in cash.")
    expect(panel.locator("dd")).to_have_text(["study", "read_file refunds.md", "study, writer"])

    assert "token" not in tab.url
    assert tab.context.cookies() == []
    second = tab.context.new_page()
    second.goto(tab.url)
    expect(second.locator("mark")).to_have_text(QUOTE)
    second.close()

    panel.get_by_role("link", name="study").first.click()
    expect(tab.get_by_role("treeitem", selected=True)).to_contain_text("study")
    expect(panel).to_contain_text("You study.")


def test_a_document_is_shown_with_its_structure_its_uncited_text_and_the_critics_objections(viewer, tab, tmp_path):
    (tmp_path / "terms.md").write_text("Refunds are paid within 5 business days.\n")
    finding = claim("Refunds take 5 days.", "terms.md", "within 5 business days")
    draft = "## Terms\n\nThey are fair.\n\n| Term | Days |\n|-|-|\n| **Refunds** | 5 [F1] |\n\n2. Ask first [F1]."
    rejection = {"approved": False, "defects": [{"sentence": "We love it.", "fix": "Drop this."}]}
    script = {
        "You are the researcher": [call("read_file", source="terms.md"), [finding]],
        "You are the writer": [f"We love it.\n\n{draft}", draft],
        "You are the critic": [rejection, {"approved": True}],
    }
    research_team = teams.load("research", sources=[tmp_path / "terms.md"])
    viewer.run(research_team, "What are the terms?", "document", model=ScriptedModel(script))

    tab.goto(viewer.link_to("document"))
    expect(tab.locator("article h2")).to_have_text("Terms")
    expect(tab.locator("article .uncited")).to_have_text("They are fair.†")
    expect(tab.locator("article ol")).to_have_attribute("start", "2")
    expect(tab.locator(".note")).to_contain_text("The sentence was removed.")
    tab.locator("article td").get_by_role("link", name="Citation 1: terms.md:1").click()
    expect(tab.get_by_role("complementary").locator("mark")).to_have_text("within 5 business days")


@pytest.mark.parametrize("is_saved", [False, True])
def test_markup_in_a_source_a_reply_and_a_task_stays_text(viewer, tab, tmp_path, is_saved):
    ask, model = research(tmp_path, text=f"Title\n{MARKUP}\n", said=f"[1] {MARKUP}", quoted=MARKUP)
    viewer.run(ask, MARKUP, run_id := f"markup-{is_saved}", model=model)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    if is_saved:
        depone("show", run_id, "--html", tmp_path / "run.html", "--store", viewer.store)
    tab.goto((tmp_path / "run.html").as_uri() if is_saved else viewer.link_to(run_id))

    expect(tab.locator("h1")).to_have_text(MARKUP)
    expect(tab.locator("article")).to_contain_text(f"[1] {MARKUP}")
    tab.locator("article a").click()  # the model's own "[1]" is not a link, or there would be two
    expect(tab.locator("mark")).to_have_text(MARKUP)
    for view in VIEWS:
        go_to(tab, view)
    go_to(tab, "Tree")
    for row in tab.get_by_role("treeitem").all():
        row.click()
        expect(row).to_have_attribute("aria-selected", "true")
        expect(tab.locator(".panel h2").first).to_have_text(row.locator(".name").inner_text())
        assert tab.locator("main :is(script, img)").count() == 0
    assert not [url for url in requests if "picture.png" in url]
    assert len(requests) == 1 or not is_saved


def test_a_live_run_is_followed_to_its_answer(viewer, tab):
    began, gates = threading.Event(), {"first": threading.Event(), "second": threading.Event()}

    @tool(effect="read")
    def wait(gate: str) -> str:
        began.set()
        return str(gates[gate].wait(120))

    model = ScriptedModel([call("wait", gate="first"), call("wait", gate="second"), "All done."])
    running = viewer.start(Agent("waiter", "Wait.", tools=[wait]), "Go.", "live", model=model)
    try:
        assert began.wait(120)
        tab.goto(viewer.link_to("live"))
        expect(tab.locator(".span[data-kind=tool][data-state=running]")).to_have_count(1)
        go_to(tab, "Tree")
        expect(tab.get_by_role("treeitem", name="wait running first")).to_be_visible()
        gates["first"].set()
        expect(tab.get_by_role("treeitem", name="wait running second")).to_be_visible()
        expect(tab.get_by_role("treeitem", name="wait first")).to_be_visible()
        go_to(tab, "Answer")
    finally:
        for gate in gates.values():
            gate.set()
    expect(tab.locator("article")).to_have_text("All done.")
    expect(tab.get_by_role("status")).to_have_text(running.result().status)


def test_an_approved_tool_runs_once_and_the_run_goes_on(viewer, tab, tmp_path, monkeypatch):
    for name, value in viewer.server.env.items():
        monkeypatch.setenv(name, value)
    ledger = tmp_path / "ledger"
    assert viewer.run(shop, str(ledger), "approved", model="chat:scripted").reason == "approval"

    tab.goto(viewer.link_to("approved"))
    expect(tab.get_by_role("region", name="Approval")).to_contain_text('"amount": 40')
    assert not ledger.exists()
    tab.get_by_role("button", name="Approve").dblclick()
    expect(tab.locator("article")).to_contain_text("It is refunded.")
    assert ledger.read_text() == "40\n"


def test_an_answer_is_kept_and_a_command_is_named_when_the_team_cannot_be_loaded(viewer, tab):
    @team
    async def curious(run, task: str) -> str:
        return await run.clarify("Which city?")

    viewer.run(curious, "Ask.", "asked", model=ScriptedModel([]))
    tab.goto(viewer.link_to("asked"))
    tab.get_by_role("button", name="Answer").click()
    expect(tab.get_by_text("The answer is empty.")).to_be_visible()
    tab.get_by_label("Your answer").fill("Tromsø")
    tab.get_by_role("button", name="Answer").click()
    expect(tab.locator(".advice")).to_contain_text(re.compile("saved.*depone resume asked --store .* --team"))
    assert viewer.run(curious, "Ask.", "asked", model=ScriptedModel([])).output == "Tromsø"


def test_the_keyboard_reaches_a_run_its_steps_its_blackboard_and_its_messages(viewer, tab):
    @team
    async def office(run, task: str) -> None:
        await run.ask(Agent("clerk", "File it."), task)
        for plan in ("north\nwest", "north\neast"):
            await run.board.update("plan", lambda _, plan=plan: plan)
        desk = run.mail.box("desk")
        first = await desk.send("a", "first")
        await desk.send("b", "aside")
        await desk.send("c", 2**60 + 1, cause=first)

    viewer.run(office, "Plan the ÉTÉ trip", "office", model=ScriptedModel(["Filed."]))
    tab.goto(viewer.link)
    expect(tab.get_by_role("link", name="ÉTÉ")).to_be_visible()
    tab.keyboard.type("/nothing like it")
    expect(tab.get_by_text("No run fits.")).to_be_visible()
    tab.get_by_label("Search").fill("été")
    tab.get_by_role("link", name="ÉTÉ").press("Enter")
    expect(tab.get_by_role("status")).to_have_text("completed")

    tab.keyboard.press("3")
    tab.get_by_role("treeitem").first.press("ArrowDown")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("complementary")).to_contain_text("Filed.")
    tab.keyboard.press("ArrowLeft")
    expect(tab.get_by_role("treeitem", name="clerk")).to_have_attribute("aria-expanded", "false")
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("complementary")).to_be_hidden()

    tab.keyboard.press("4")
    expect(tab.locator("del, ins")).to_have_text(["west", "east"])
    tab.keyboard.press("5")
    tab.get_by_role("link", name="caused by #1").press("Enter")
    expect(tab.locator(".messages pre")).to_have_text(["first", str(2**60 + 1)])


def test_a_crowd_of_workers_is_folded_and_any_one_can_be_found(viewer, tab):
    @team
    async def crowd(run, task: str) -> None:
        await asyncio.gather(*(run.ask(Agent("worker", "Work."), f"{task}\nItem {n}.") for n in range(230)))

    viewer.run(crowd, "Count.", "crowd", model=ScriptedModel(lambda request: "Counted."))
    tab.goto(viewer.link_to("crowd"))
    go_to(tab, "Timeline")
    expect(tab.locator(".packed")).to_contain_text("worker ×230")
    go_to(tab, "Tree")
    expect(tab.get_by_role("treeitem", name="Item 220.")).to_have_count(0)
    tab.get_by_label("Find a step").fill("item 220")
    expect(tab.get_by_role("treeitem")).to_contain_text(["crowd", "Item 220."])


def test_without_the_start_up_link_the_page_says_how_to_get_in(viewer, tab):
    tab.goto(viewer.link.partition("#")[0])
    expect(tab.get_by_role("alert")).to_contain_text("Open the link that `depone ui` printed")
    tab.goto(viewer.link)
    expect(tab.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_image_is_displayed_and_a_pdf_is_only_named(viewer, tab, tmp_path, is_saved):
    task = ["Why?", Attachment(picture(), MARKUP), Attachment(scan(), "bill.pdf")]
    viewer.run(Agent("looker", ""), task, run_id := f"image-{is_saved}", model=ScriptedModel(["Seen."]))
    if is_saved:
        depone("show", run_id, "--html", tmp_path / "run.html", "--store", viewer.store)
    tab.goto((tmp_path / "run.html").as_uri() if is_saved else viewer.link_to(run_id))
    go_to(tab, "Tree")
    tab.get_by_role("treeitem").filter(has_text="looker").nth(1).click()
    expect(tab.locator(".attachment img")).to_have_js_property("naturalWidth", 64)
    expect(tab.locator(".attachment").last).to_contain_text("bill.pdf")
