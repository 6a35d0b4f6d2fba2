"""What every blackboard does, whatever holds it."""

import asyncio
import uuid

import pytest


@pytest.fixture
def board(backend):
    return backend.board(f"shared:{uuid.uuid4()}")


def write(board, key, value, expect=None, token=None):
    return board.write(key, value, expect=expect, author="ann", token=token or uuid.uuid4().hex)


async def test_a_key_that_was_never_written_is_at_version_zero(board):
    entry = await board.read("plan")
    assert (entry.key, entry.value, entry.version) == ("plan", None, 0)
    assert await board.entries() == await board.history() == []


async def test_each_write_adds_a_version_and_history_keeps_them_all(board):
    written = [await write(board, "plan", value) for value in ("a", "b")]
    other = await write(board, "notes", 1)
    assert [(entry.version, entry.author) for entry in written] == [(1, "ann"), (2, "ann")]
    assert await board.read("plan") == written[1]
    assert await board.history("plan") == written
    assert await board.entries() == [other, written[1]]
    assert await board.history() == [other, *written]


async def test_a_stale_write_is_refused_and_changes_nothing(board):
    first = await write(board, "plan", "a", expect=0)
    assert await write(board, "plan", "b", expect=0) is None
    assert await write(board, "plan", "b", expect=2) is None
    assert await board.history("plan") == [first]


async def test_a_repeated_token_returns_the_first_write(board):
    first = await write(board, "plan", "a", expect=0, token="t")
    await write(board, "plan", "b")
    assert await write(board, "plan", "a", expect=0, token="t") == first
    assert (await board.read("plan")).value == "b"


async def test_of_writers_who_read_the_same_version_exactly_one_wins(board):
    results = await asyncio.gather(*(write(board, "plan", n, expect=0) for n in range(20)))
    assert [entry for entry in results if entry] == await board.history("plan") == [await board.read("plan")]


async def test_writers_who_retry_lose_no_update(board):
    async def count():
        for _ in range(5):
            while not await write(board, "n", ((seen := await board.read("n")).value or 0) + 1, expect=seen.version):
                pass

    await asyncio.gather(*(count() for _ in range(8)))
    assert [entry.value for entry in await board.history("n")] == list(range(1, 41))


@pytest.mark.parametrize("value", [None, 0, "", [], {}, 2**63, 0.1, "é\0\ud800'\"?", {"a": [{"b": []}]}], ids=ascii)
async def test_any_json_comes_back_unchanged(board, value):
    await write(board, "a key: with * and ?", value)
    assert [(entry.value, entry.version) for entry in await board.entries()] == [(value, 1)]


async def test_spaces_do_not_see_each_other(backend, board):
    other = backend.board(f"shared:{uuid.uuid4()}")
    await write(board, "plan", "mine", token="t")
    assert await other.entries() == []
    assert (await write(other, "plan", "theirs", expect=0, token="t")).value == "theirs"
