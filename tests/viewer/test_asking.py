"""`depone ui --from`, in a real browser."""

import re
import zipfile

import docx
import pypdfium2
import pytest
from playwright.sync_api import expect

from depone.documents.pdf import page_layout
from depone.testing import Stall, call
from tests.cli.commands import depone
from tests.documents.pdf.making import at, table, write_pdf
from tests.teams.test_verify import checker, ruling
from tests.viewer.looking import Viewer

pytestmark = pytest.mark.xdist_group("browser")

TERMS = at(72, 700, "Returns are welcome. Refunds take five days at most. Never in cash.")
SALES = at(72, 720, "Sales (in millions)") + table(
    700, ("Region", "2021", "2022"), ("North", "4,210", "4,630"), ("South", "1,150", "980")
)
MARKUP = '<img src="picture.png" onerror="alert(1)"> ![x](picture.png) [click](javascript:alert(1))'
ANSWERS = {
    "How long do refunds take?": (
        {"source": "report.pdf", "page": 1},
        '## Refunds\n\nThey take five days [report.pdf: "take five days"].',
    ),
    "And sales in the north?": (
        {"source": "report.pdf", "page": 2},
        'They were 4.6 billion in 2022 [report.pdf: "| North | 4,210 | 4,630 |"].',
    ),
    "And in both years?": (
        {"source": "report.pdf", "page": 2},
        'They were 4,210 million and 4,630 million [report.pdf: "| North | 4,210 | 4,630 |"].',
    ),
    "What does the memo say?": ({"source": "memo.pdf"}, 'It says so [memo.pdf: "Refunds take five days"].'),
    "What does the scan say?": ({"source": "scan.png"}, 'It says so [scan.png: "due in March"].'),
    "What is part 150 worth?": (
        {"source": "parts.csv", "start": 100, "lines": 100},
        'It costs 1150 [parts.csv: "part 150,2150,1150"].',
    ),
    "Show some markup.": ({"source": "report.pdf", "page": 1}, f'{MARKUP}\n\nYes [report.pdf: "take five days"].'),
}
DRAFT = "Refunds take five days at most. They may be paid in cash. The owner is <b>tall</b>."
RULINGS = {
    "Refunds": ruling("supported", "take five days", "report.pdf"),
    "cash": ruling("contradicted", "Never in cash", "report.pdf", reason="Cash is ruled out."),
    "owner": ruling("not_found"),
}


def analyst(request):
    """Read what the latest question needs, and then answer it."""
    asked = "\n".join(message.content for message in request.messages if message.role == "user")
    if '<data name="claims">' in asked:
        return checker(RULINGS)(request)
    if "Take your time." in asked:
        return call("search", query="patience") if request.messages[-1].role != "tool" else Stall()
    arguments, answer = ANSWERS[max(ANSWERS, key=asked.rfind)]
    return answer if request.messages[-1].role == "tool" else call("read_file", **arguments)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    write_pdf(folder, TERMS, SALES).rename(folder / "report.pdf")
    write_pdf(folder, TERMS).rename(folder / "memo.pdf")
    with pypdfium2.PdfDocument(
        scan := write_pdf(folder, at(10, 10, "The rent is due in March."), size=(200, 30))
    ) as pdf:
        pdf[0].render(scale=2.5).to_pil().save(folder / "scan.png")
    scan.unlink()
    (folder / "broken.pdf").write_bytes(b"%PDF-1.7 and no more")
    (folder / "parts.csv").write_text(
        "name,stock,price\n" + "".join(f"part {n},{2000 + n},{1000 + n}\n" for n in range(300))
    )
    return folder


@pytest.fixture(scope="module")
def viewer(browser, folder, tmp_path_factory):
    home = tmp_path_factory.mktemp("viewer")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPONE_INDEX_DIR", str(home / "index"))
        patch.setenv("DEPONE_EMBEDDINGS", "0")
        with Viewer(home, "--from", folder, "--effort", "low", script=analyst) as viewer:
            yield viewer


def ask(tab, question):
    tab.get_by_role("textbox").fill(question)
    tab.keyboard.press("Enter")
    turn = tab.locator(".turn", has=tab.get_by_role("heading", name=question))
    expect(turn.get_by_role("group", name="Save as")).to_be_visible()
    return turn


def marked_words(sheet, path, page):
    """Return the words of a PDF's page that lie under the marks, as the browser has placed them."""
    paper = sheet.locator("img").bounding_box()
    marks = [mark.bounding_box() for mark in sheet.locator("mark").all()]

    def is_marked(box):
        x = paper["x"] + paper["width"] * (box.left + box.right) / 2
        y = paper["y"] + paper["height"] * (box.top + box.bottom) / 2
        return any(0 < x - mark["x"] < mark["width"] and 0 < y - mark["y"] < mark["height"] for mark in marks)

    words = dict.fromkeys(word for block in page_layout(path, page).words for word in block)
    return " ".join(word.text for word in words if is_marked(word.box))


def save(tab, turn, name, folder):
    with tab.expect_download() as saving:
        turn.get_by_role("button", name=name).click()
    saving.value.save_as(path := folder / saving.value.suggested_filename)
    return path


def test_it_opens_on_a_question_box_with_the_files_listed_and_the_unreadable_ones_named(viewer, tab):
    tab.goto(viewer.link)
    expect(tab.get_by_role("textbox", name="Ask a question")).to_be_focused()
    expect(tab.get_by_role("listitem").filter(has_text="report.pdf")).to_contain_text("2 pages")
    expect(tab.locator("section", has_text="1 file could not be read")).to_contain_text(
        re.compile("broken.pdf.*damaged, or is not a PDF")
    )


def test_by_keyboard_alone_a_citation_opens_on_its_page_and_a_follow_up_marks_its_cell(viewer, tab, folder):
    tab.goto(viewer.link)
    expect(tab.get_by_role("textbox")).to_be_focused()
    tab.keyboard.type("How long do refunds take?\n")
    expect(tab.locator(".turn h1")).to_be_focused()
    expect(tab.locator("article h2")).to_have_text("Refunds")
    for key in ("Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    panel = tab.get_by_role("complementary")
    expect(panel.locator(".sheet mark")).to_be_in_viewport()
    assert marked_words(panel.locator(".sheet"), folder / "report.pdf", 1) == "take five days"
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("link", name="Citation 1")).to_be_focused()

    tab.keyboard.type("/And sales in the north?\n")
    expect(tab.locator(".turn h1").nth(1)).to_be_focused()
    assert "How long do refunds take?" in "".join(message.content for message in viewer.server.requests[-1].messages)
    for key in ("Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    tab.reload()
    expect(panel.locator("table mark")).to_have_text("4,630")
    expect(panel.locator(".sheet mark")).to_be_in_viewport()
    assert marked_words(panel.locator(".sheet"), folder / "report.pdf", 2) == "4,630"

    tab.get_by_role("link", name="Ask", exact=True).click()
    tab.get_by_role("link", name="How long do refunds take?").first.click()
    expect(tab.locator(".turn")).to_have_count(2)


def test_a_long_table_keeps_its_header_in_view_on_a_phone(viewer, tab):
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.goto(viewer.link)
    ask(tab, "What is part 150 worth?").get_by_role("link", name="Citation 1").click()
    expect(tab.locator(".grid mark")).to_have_text("1150")
    expect(tab.locator(".grid mark")).to_be_in_viewport()
    expect(tab.get_by_role("columnheader", name="price")).to_be_in_viewport()
    assert tab.evaluate("() => document.documentElement.scrollWidth") <= 375


def test_on_a_phone_every_marked_cell_of_the_page_is_in_view_and_the_agent_is_listed_by_its_task(viewer, tab):
    tab.set_viewport_size({"width": 340, "height": 750})
    tab.goto(viewer.link)
    ask(tab, "And in both years?").get_by_role("link", name="Citation 1").click()
    for index in range(2):
        expect(tab.locator(".sheet mark").nth(index)).to_be_in_viewport(ratio=0.99)
    tab.get_by_role("link", name="Every step").click()
    expect(tab.get_by_role("treeitem", name="analyst")).to_contain_text("And in both years?")


def test_a_scan_is_shown_with_its_words_marked(viewer, tab):
    tab.goto(viewer.link)
    ask(tab, "What does the scan say?").get_by_role("link", name="Citation 1").click()
    expect(tab.locator(".sheet mark")).to_be_visible()
    paper, mark = tab.locator(".sheet").bounding_box(), tab.locator(".sheet mark").bounding_box()
    assert (mark["x"] - paper["x"]) / paper["width"] == pytest.approx(60 / 200, abs=0.04)


def test_a_file_that_has_changed_shows_the_recorded_passage_and_says_so(viewer, tab, folder, tmp_path):
    tab.goto(viewer.link)
    ask(tab, "What does the memo say?").get_by_role("link", name="Citation 1").click()
    expect(tab.locator(".sheet")).to_be_visible()
    tab.keyboard.press("Escape")
    write_pdf(tmp_path, TERMS + at(72, 600, "None of this applies.")).replace(folder / "memo.pdf")
    tab.get_by_role("link", name="Citation 1").click()
    expect(tab.get_by_role("complementary")).to_contain_text("The file has changed")
    expect(tab.locator(".passages mark")).to_have_text("Refunds take five days")
    expect(tab.locator(".sheet")).to_have_count(0)


def test_a_run_shows_its_progress_and_can_be_stopped(viewer, tab):
    tab.goto(viewer.link)
    tab.get_by_role("textbox").fill("Take your time.")
    tab.get_by_role("button", name="Ask").click()
    expect(tab.locator(".progress")).to_contain_text(re.compile("Listing the files.*Searching for patience"))
    tab.get_by_role("button", name="Stop").click()
    expect(tab.locator(".ending")).to_contain_text("cancelled")
    expect(tab.get_by_role("button", name="Ask again")).to_be_visible()


def test_a_question_that_waits_for_the_index_can_be_stopped_and_starts_in_a_hidden_tab(viewer, tab):
    asked, indexing = [], {"is_reading": True}
    tab.on("request", lambda request: request.url.endswith("/api/ask") and asked.append(request))
    tab.route("**/api/folder?*", lambda route: route.fulfill(json=route.fetch().json() | indexing))
    tab.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")
    tab.goto(viewer.link)
    expect(box := tab.get_by_role("textbox")).to_be_focused()
    tab.keyboard.type("Stop me.\n")
    tab.keyboard.press("Tab")
    expect(tab.get_by_role("button", name="Stop")).to_be_focused()
    tab.keyboard.press("Enter")
    expect(box).to_be_focused()
    expect(box).to_have_value("Stop me.")

    box.fill("How long do refunds take?")
    tab.keyboard.press("Enter")
    indexing.clear()
    expect(tab.locator(".turn h1")).to_have_text("How long do refunds take?")
    assert len(asked) == 1
    tab.unroute_all(behavior="ignoreErrors")


def test_an_answer_is_saved_in_three_formats_and_the_html_carries_its_page(viewer, tab, folder, tmp_path):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(viewer.link)
    turn = ask(tab, "Show some markup.")
    expect(turn.locator("article")).to_contain_text('<img src="picture.png"')
    assert turn.locator("article :is(img, script, a:not(.cite))").count() == 0

    assert "[^1]: report.pdf, page 1" in save(tab, turn, "Markdown", tmp_path).read_text()
    with zipfile.ZipFile(save(tab, turn, "Word", tmp_path)) as word:
        assert b"Refunds take five days at most." in word.read("word/footnotes.xml")
    run_id = tab.url.rpartition("/")[2]
    from_command = tmp_path / "shown.html"
    depone("show", run_id, "--output", from_command, "--store", viewer.store)
    depone("show", run_id, "--html", tmp_path / "run.html", "--store", viewer.store)
    path = save(tab, turn, "HTML", tmp_path)
    assert path.read_bytes() == from_command.read_bytes()

    tab.goto(path.as_uri())
    tab.locator("article sup a").click()
    tab.get_by_role("link", name="See the page").click()
    expect(tab.locator(".sheet mark")).to_be_in_viewport()
    assert marked_words(tab.locator(".sheet"), folder / "report.pdf", 1) == "take five days"
    tab.goto((tmp_path / "run.html").as_uri())
    tab.get_by_role("link", name="Citation 1").click()
    expect(tab.locator(".sheet mark")).to_be_in_viewport()
    assert not [url for url in requests if "picture.png" in url]


@pytest.mark.parametrize("is_uploaded", [False, True])
def test_a_draft_is_marked_up_in_place(viewer, tab, folder, tmp_path, is_uploaded):
    tab.goto(viewer.link)
    tab.get_by_role("link", name="Verify").click()
    if is_uploaded:
        (document := docx.Document()).add_paragraph(DRAFT)
        document.save(tmp_path / "letter.docx")
        with tab.expect_file_chooser() as choosing:
            tab.get_by_role("button", name="Upload").click()
        choosing.value.set_files(tmp_path / "letter.docx")
    else:
        tab.get_by_role("textbox", name="Paste a draft").fill(DRAFT)
        tab.get_by_role("button", name="Verify").click()
    expect(tab.locator(".turn h1")).to_have_text("letter.docx" if is_uploaded else "Pasted draft")
    expect(tab.locator(".tally > span")).to_have_text(["✓ 1 supported", "✗ 1 contradicted", "? 1 not found"])
    expect(tab.locator(".judged[data-verdict=not_found]")).to_contain_text("The owner is <b>tall</b>.")
    objection = tab.get_by_role("note").filter(has_text="Cash is ruled out.")
    objection.get_by_role("link").click()
    expect(tab.locator(".sheet mark")).to_be_in_viewport()
    assert marked_words(tab.locator(".sheet"), folder / "report.pdf", 1) == "Never in cash."


def test_a_drop_beside_the_box_is_taken_and_two_files_are_refused(viewer, tab):
    tab.goto(viewer.link)
    tab.get_by_role("link", name="Verify").click()
    dragged = tab.evaluate_handle("() => new DataTransfer()")
    dragged.evaluate("dragged => ['a.md', 'b.md'].forEach((name) => dragged.items.add(new File(['Text.'], name)))")
    tab.get_by_role("heading", name="Check a draft").dispatch_event("drop", {"dataTransfer": dragged})
    expect(tab.locator(".composer .error")).to_have_text("Drop one draft at a time.")


def test_a_draft_that_is_too_large_is_refused_before_it_is_sent(viewer, tab, tmp_path):
    (tmp_path / "huge.md").write_bytes(b"x" * 20_000_001)
    tab.goto(viewer.link)
    tab.get_by_role("link", name="Verify").click()
    tab.locator("input[type=file]").set_input_files(tmp_path / "huge.md")
    expect(tab.locator(".composer .error")).to_have_text("A draft may have at most 20 MB.")
