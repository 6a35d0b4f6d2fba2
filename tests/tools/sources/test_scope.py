"""What is a source, and that nothing else can be reached."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from depone import Agent, Claim, ConfigError, ToolError
from depone.testing import ScriptedModel, call, claim
from depone.tools import files
from depone.tools.sources import redirected


async def test_an_agent_cites_what_it_found_at_the_files_own_line(write):
    root = write({"policies/refunds.md": "# Refunds\r\n\r\nAsk first.\x0c\u2028\rRefunds take 5 business days.\r\n"})
    answer = claim("Refunds take 5 days.", "policies/refunds.md", "take 5 business days")
    with ScriptedModel([call("search", query="refund"), answer]) as model:
        outcome = await Agent("reader", "Read.", tools=[files(root)], output=Claim).run("How long?", model=model)
    assert outcome.output.citations[0].place == "policies/refunds.md:4"


async def test_listings_and_notes_are_not_evidence(write, opened):
    tools = await opened(write({"a.txt": "Some words here."}))
    results = [tools.list_files(), tools.search("zebra"), tools.grep("zebra")]
    assert [list(result.evidence) for result in results] == [[], [], []]
    assert all(result.text for result in results)
    assert not tools.list_files.source


def test_building_a_toolset_reads_and_writes_nothing(tmp_path):
    assert files(tmp_path / "later").roots == (tmp_path / "later",)
    assert not os.path.lexists(os.environ["DEPONE_INDEX_DIR"])


def test_naming_one_tool_does_not_load_the_others():
    code = "import sys; from depone.tools import files; print({'duckdb', 'mcp', 'chardet', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "There is no folder or file at"),
        ({".env": "hidden"}, "There are no files to read"),
        ({"a.txt": " \n"}, r'can be read \("a.txt": it is empty\)'),
        ({"a.bin": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0"}, "it is not text"),
    ],
)
async def test_a_folder_with_nothing_to_read_is_refused_in_one_sentence(write, opened, contents, message):
    root = write(contents)
    with pytest.raises(ConfigError, match=message):
        files(root).check()
    with pytest.raises(ConfigError, match=message):
        await opened(root)


async def test_a_specialist_may_have_no_files_if_allowed(write, opened):
    root = write({"a.md": "words"})
    with pytest.raises(ConfigError, match="passes the include and exclude"):
        files(root, include="*.log").check()
    tools = await opened(root, include="*.log", allow_empty=True)
    assert "There are no files" in tools.list_files().text
    assert not tools.search("words").evidence


async def test_no_tool_leaves_the_root_or_reads_what_is_hidden_or_filtered(write, opened, tmp_path):
    secret = "the secret word"
    closed = [".env", ".git/config", "build/out.txt", "sub/local.txt", "private/pay.log", "~$open.txt"]
    root = write(dict.fromkeys(closed, secret) | {"open.log": "a public word", "sub/.gitignore": "local.txt"})
    (root / ".gitignore").write_text("build/\n!\n")
    (tmp_path / "outside.txt").write_text(secret)
    links = {"out.txt": tmp_path / "outside.txt", "up": tmp_path, "env.txt": ".env", "pay.txt": "private/pay.log"}
    for name, target in (links | {"alias.txt": "open.log", "loop": "loop"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    files(root).search("secret")  # a wider toolset has indexed the same folder
    tools = await opened(root, exclude="Private/")
    for name in [*closed, *links, "../outside.txt", str(tmp_path / "outside.txt"), "up/outside.txt", "pipe", "a\0"]:
        for tool in (tools.read_file, tools.read_log, lambda path: tools.grep("secret", path)):
            with pytest.raises(ToolError):
                tool(name)
    for result in (tools.search("secret word"), tools.grep("word"), tools.read_log(), tools.read_file("alias.txt")):
        assert {found.text for found in result.evidence if found.line} == {"a public word"}
    assert "pay.log" not in tools.list_files().text
    assert 'Not read: "out.txt": it is a link that leads out of the folder.' in tools.notices


async def test_a_file_that_becomes_a_link_is_no_longer_read(write, opened, tmp_path):
    root = write({"a.txt": "public", "b.txt": "public"})
    tools = await opened(root)
    (tmp_path / "outside.txt").write_text("secret")
    (root / "a.txt").unlink()
    (root / "a.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(ToolError, match="leads out"):
        tools.read_file("a.txt")
    assert not tools.grep("secret").evidence


def test_the_repositorys_ignore_rules_hold_unless_they_ignore_the_folder_asked_for(write):
    names = ["kb/a.md", "kb/id.key", "kb/keep.key", "data/b.md"]
    root = write(dict.fromkeys(names, "words") | {".git/HEAD": "x", ".gitignore": "*.key\n!keep.key\ndata/\n"})
    assert files(root / "kb").sources() == ["a.md", "keep.key"]
    assert files(root / "data").sources() == ["b.md"]
    assert files(root / "kb/id.key").sources() == ["id.key"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_ignore_rules_mean_what_they_mean_to_git(write):
    rng = random.Random(0)
    leaves = ["c.log", "d.txt", "e f", "#g", "h*", "7.md", "é.md"]
    paths = {f"{a}{b}{leaf}" for a in ("", "a/", "b/") for b in ("", "a/", "ab/") for leaf in leaves}
    root = write(dict.fromkeys(paths, "x"))
    subprocess.run(["git", "init", "-q", root], check=True)
    names = ["a", "b", "a*", "?", "*", "**", "*.log", "[c-d].*", "[^a]*", "[!c].txt", "e f ", "#g", r"\#g", r"h\*"]
    names += ["[[:digit:]].md", "[![:alpha:]]*", "é*", "[z-a]", "[a", "{a,b}", "x\\"]

    def rule():
        path = "/".join(rng.choices(names, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + path + rng.choice(["", "", "/"])

    for _ in range(150):
        rules = {name: "\n".join(rule() for _ in range(4)) for name in (".gitignore", "a/.gitignore")}
        command = ["git", "-c", "core.excludesFile=", "check-ignore", "-z", "--stdin"]
        git = subprocess.run(command, cwd=write(rules), input="\0".join(paths), capture_output=True, text=True)
        assert set(files(root).paths()) == paths - set(git.stdout.split("\0")), rules


def test_several_roots_are_named_apart(write):
    root = write(dict.fromkeys(["a/notes/x.md", "b/notes/x.md", "faq/y.md", "faq/z.md", "one.md"], "words"))
    sources = files(root / "a/notes", root / "b/notes", root / "faq", root / "one.md", root / "faq/y.md")
    assert sources.sources() == ["a/notes/x.md", "b/notes/x.md", "faq/y.md", "faq/z.md", "one.md"]
    assert list(files(*sources.roots[:3], include=["*.MD", "!/z.md", "!a/"]).paths()) == ["b/notes/x.md", "faq/y.md"]


def test_a_name_that_is_not_text_is_still_a_source(write):
    assert files(write({"caf\udce9\n.txt": "words"})).search("words")[0].source == "caf\\udce9\\n.txt"


async def test_other_roots_keep_the_filters(write, opened):
    root = write({"a/x.md": "first", "b/y.md": "second", "b/z.txt": "second"})
    sources = files(root / "a", include="*.md")
    assert sources.with_roots(root / "b").sources() == ["y.md"]
    with redirected(root / "b"):
        tools = await opened(sources)
    assert [found.source for found in tools.search("first second").evidence] == ["y.md"]
    assert sources.sources() == ["x.md"]


async def test_what_cannot_be_read_is_told_to_the_user_and_the_model_once_in_each_run(write, opened):
    root = write({"good.txt": "words", "bad.docx": "not a zip", "old.pages": "x", "logo.bin": bytes(range(256))})
    for _ in range(2):
        tools = await opened(root)
        assert tools.notices == [
            'Not read: "bad.docx": it is damaged (File is not a zip file).',
            'Not read: "old.pages": .pages files are not supported; save it as .docx.',
            "Skipped as not text: logo.bin.",
        ]
        first, second = tools.search("words").text, tools.search("words").text
        assert all(notice in first and notice in tools.list_files().text for notice in tools.notices)
        assert "bad.docx" not in second + tools.grep("words").text
        assert "Some files could not be read" in tools.search("zebra").text


def test_without_the_extra_a_document_is_named_and_is_read_once_it_is_installed(write):
    root = write({"a.txt": "words"})
    (root / "b.rtf").write_text(r"{\rtf1 Zebras graze here.}")
    code = (
        "import asyncio, sys; sys.modules['anydoc'] = None; from depone.tools import files\n"
        "async def main():\n async with files(sys.argv[1]).open(print): pass\nasyncio.run(main())"
    )
    said = subprocess.check_output([sys.executable, "-c", code, root], text=True)
    assert "b.rtf" in said and "pip install '.[docs]'" in said
    assert files(root).search("zebra")[0].source == "b.rtf"


async def test_every_tool_takes_a_name_with_odd_characters(write, opened, monkeypatch, tmp_path):
    monkeypatch.setenv("DEPONE_INDEX_DIR", str(tmp_path / "in?dex #1 100%"))
    names = ["[draft] 50% #1?.md", '!it\'s $(x) "é".md', " spaced /a*b.txt"]
    tools = await opened(write(dict.fromkeys(names, "zebra grazes")))
    assert {found.source for found in tools.search("zebra").evidence} == set(names)
    for name in names:
        assert [found.source for found in tools.grep("zebra", name).evidence] == [name]
        assert [found.source for found in tools.read_file(name).evidence] == [name]


async def test_a_source_that_changes_or_vanishes_during_a_run_is_read_as_it_now_is(write, opened):
    tools = await opened(root := write({"a.md": "zebra one", "b.md": "zebra two"}))
    write({"a.md": "\nzebra three"})
    (root / "b.md").unlink()
    assert [(found.line, found.text) for found in tools.grep("zebra").evidence] == [(2, "zebra three")]
    with pytest.raises(ToolError, match="not one of your sources"):
        tools.read_file("b.md")
    (root / "a.md").unlink()
    root.rmdir()
    assert not tools.search("zebra").evidence
