import gzip
import re

import pytest

from depone import ToolError


def places(result):
    return [(found.line, found.text) for found in result.evidence]


async def test_grep_gives_each_matching_line_once_and_matches_within_a_line(write, opened):
    tools = await opened(write({"a.txt": "one\r\nPool pool\r\ntwo\r\npool\r\nthree\r\nfour", "sub/b.md": "pool"}))
    assert places(tools.grep("^pool", "a.txt")) == [(2, "Pool pool"), (4, "pool")]
    assert places(tools.grep("Pool", match_case=True)) == [(2, "Pool pool")]
    assert places(tools.grep("pool", "*.txt", context=1)) == [(1, "one\nPool pool\ntwo"), (4, "pool\nthree")]
    assert places(tools.grep("pool", "sub/")) == [(1, "pool")]
    assert places(tools.grep(r"two\s+pool")) == []
    assert "first 1 matches" in tools.grep("pool", limit=1).text


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "not valid: missing"), ("((a{999}){999}){999}", "too large"), ("(?=a)", "look-around")],
)
async def test_a_pattern_that_is_invalid_or_vast_is_refused(write, opened, pattern, message):
    tools = await opened(write({"a.txt": "a" * 80 + "!"}))
    with pytest.raises(ToolError, match=message):
        tools.grep(pattern)


async def test_a_pattern_that_would_backtrack_for_ever_just_finds_nothing(write, opened):
    assert not (await opened(write({"a.txt": "a" * 8_000 + "!"}))).grep("(a|aa)+$").evidence


@pytest.mark.parametrize("pattern", [r"\bКОТ\b", r"^\w+\s\d+$", r"^[\w-]+[\s,]\S+$"])
async def test_classes_and_word_boundaries_hold_in_any_script(write, opened, pattern):
    tools = await opened(write({"a.txt": "котлета!\nкот\u00a012\n"}))
    assert places(tools.grep(pattern)) == [(2, "кот\u00a012")]


async def test_a_glob_that_would_backtrack_for_ever_just_matches_nothing(write, opened):
    with pytest.raises(ToolError, match="not one of your sources"):
        (await opened(write({"a" * 200: "words"}))).grep("words", "*a" * 40 + "[xy]")


async def test_a_long_line_is_shown_around_the_match_in_whole_words(write, opened):
    tools = await opened(write({"a.txt": "top\n" + "1234567 " * 90_000 + "zebra " + "1234567 " * 900 + "\nend"}))
    ((line, text),) = places(tools.grep("zebra"))
    assert (line, set(text.split()), len(text) <= 600) == (2, {"1234567", "zebra"}, True)
    assert places(tools.read_file("a.txt", 3)) == [(3, "end")]


async def test_a_file_too_long_to_search_can_still_be_grepped_and_read(write, opened):
    text = ("x" * 99 + "\n") * 210_000 + "the zebra\nlast"
    tools = await opened(write({"big.log.gz": gzip.compress(text.encode(), 1)}))
    assert tools.notices == ['Not searched: "big.log.gz": it holds more than 20 MB of text, so use grep on it.']
    assert places(tools.grep("zebra")) == [(210_001, "the zebra")]
    assert places(tools.read_file("big.log.gz", 210_001, 5)) == [(210_001, "the zebra\nlast")]


@pytest.mark.parametrize("lines", [7, 5_000])
@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html"])
async def test_reading_on_as_told_gives_the_whole_file_once_at_true_lines(write, opened, name, lines):
    rows = [f"w{n} " * {20: 70_000, 21: 4_000}.get(n, n % 3) for n in range(1, 60)]
    rows[4], rows[30] = "# w5", "## w31"
    tools = await opened(write({name: "\n".join(rows) + "\n"}))
    words, arguments = [], {}
    for _ in range(200):
        result = tools.read_file(name, lines=lines, **arguments)
        for found in result.evidence:
            for number, line in enumerate(found.text.split("\n"), found.line):
                assert set(line.split()) <= {f"w{number}", "#", "##"}
            words += found.text.split()
        arguments = {key: int(value) for key, value in re.findall(r"(start|column)=(\d+)", result.text)}
        if not arguments:
            break
    assert words == " ".join(rows).split()


async def test_a_wrong_name_or_range_says_what_there_is(write, opened):
    tools = await opened(write({"policies/refunds.md": "a\nb\n"}))
    with pytest.raises(ToolError, match=r'Did you mean "policies/refunds\.md"'):
        tools.read_file("policies/refund.md")
    with pytest.raises(ToolError, match="ends at line 2"):
        tools.read_file("policies/refunds.md", 3)


async def test_a_long_listing_says_where_the_rest_are(write, opened):
    tools = await opened(write({f"{folder}/{n}.txt": "x" for folder in "ab" for n in range(150)}))
    assert "100 more are in b/ (100)" in tools.list_files().text
    assert len(tools.list_files("b").text.split("\n")) == 150
