"""Erasure is checked in the bytes of the store's files, while a connection keeps the write-ahead log in being."""

import asyncio
import json
import random
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from depone import Agent, ConfigError, Context, Memory, RunBusyError, runs, tool
from depone.store.connect import open_store
from depone.store.packing import unpack
from depone.testing import ScriptedModel, call


@tool(effect="idempotent")
async def remember(fact: str, context: Context) -> str:
    await context.memory(context.tags["customer"]).set("fact", fact)
    return f"Remembered {fact}. " * 200  # long enough to be stored apart from its record


@tool(approval=True)
def refund(note: str) -> str:
    return "Refunded."


host = Agent("host", "", tools=[remember, refund])


def reply(request):
    last = request.messages[-1]
    verb, _, rest = last.content.partition(" ")
    calls = {"remember": call("remember", fact=rest), "refund": call("refund", note=rest)}
    return calls.get(verb, f"You said {last.content[:40]}")


def say(text, customer, **options):
    return host.run(
        text, conversation=f"{customer}-chat", tags={"customer": customer}, model=ScriptedModel(reply), **options
    )


def raw(store):
    return b"".join(file.read_bytes() for file in Path(store).parent.glob(f"{Path(store).name}*"))


def packed(store):
    """Return each compressed value in the store, with the text that it holds."""
    columns = (
        "messages FROM turns",
        "body FROM records WHERE kind = 'packed'",
        "substr(summary, 7) FROM runs WHERE summary LIKE 'packed%'",
    )
    with closing(sqlite3.connect(store)) as connection:
        rows = [text for column in columns for (text,) in connection.execute(f"SELECT {column}")]
    return {text: json.dumps(unpack(text)) for text in rows}


@pytest.fixture
async def held_open(store):
    async with open_store(store):
        yield


@pytest.mark.parametrize("by", [{"conversation": "zelda-chat"}, {"tags": {"customer": "zelda"}}])
async def test_nothing_of_an_erased_customer_is_left_in_the_files(store, held_open, by):
    for customer, secret in (("zelda", "quokka"), ("other", "wombat")):
        first = await say(f"my pet is a {secret}", customer)
        await runs.fork(first.run_id, team=host, model=ScriptedModel(reply))
        await say(f"remember {secret}", customer)
        await say(f"refund {secret}", customer)
        await say(f"again, a {secret}", customer)
    compressed = [text for text, inside in packed(store).items() if "quokka" in inside]
    others = {text for text, inside in packed(store).items() if "wombat" in inside}
    assert len(compressed) >= 4 and b"quokka" in raw(store) and compressed[0][:40].encode() in raw(store)

    assert len(await runs.delete(**by)) == 5
    if "conversation" in by:
        assert await Memory("zelda").all() == {"fact": "quokka"}
        await Memory("zelda").clear()

    left = raw(store)
    assert b"quokka" not in left and b"zelda" not in left
    assert not any("quokka" in inside for inside in packed(store).values())
    pieces = {text[n : n + 30] for text in compressed for n in range(0, len(text) - 30, 30)}
    assert [
        piece for piece in pieces if piece.encode() in left and not any(piece in text for text in packed(store))
    ] == []
    assert others <= packed(store).keys() and await Memory("other").get("fact") == "wombat"
    assert (await say("still here", "other")).status == "completed"


async def test_an_erased_key_leaves_none_of_its_values_or_words(store, held_open):
    memory = Memory("notes")
    for value in ("quokka", "numbat " * 2000):
        await memory.set("bilby", value)
    await memory.set("kept", "wombat")
    assert b"quokka" in raw(store)
    await memory.delete("bilby")
    assert [word for word in (b"quokka", b"numbat", b"bilby", b"wombat") if word in raw(store)] == [b"wombat"]


async def test_no_stale_copy_survives_in_a_page_that_was_rebalanced(store, held_open):
    chance = random.Random(0)
    keys = [f"{chance.getrandbits(48):012x}" for _ in range(1500)]
    await asyncio.gather(
        *(Memory("n", tags={"odd": str(n % 2)}).set(key, "x" * chance.randrange(300)) for n, key in enumerate(keys))
    )
    await runs.delete(tags={"odd": "1"})
    left = raw(store)
    assert [key for key in keys if key.encode() in left] == keys[::2]


async def test_a_tag_erases_runs_and_memories_on_each_database(any_store):
    for customer in ("zelda", "other"):
        await say("remember quokka", customer, store=any_store)
    assert await runs.delete(tags={"customer": "zelda"}, older_than=timedelta(days=1), store=any_store) == []
    assert await Memory("zelda", store=any_store).get("fact") == "quokka"
    await runs.delete(tags={"customer": "zelda"}, store=any_store)
    assert [run.tags for run in await runs.list(store=any_store)] == [{"customer": "other"}]
    assert await runs.messages("zelda-chat", store=any_store) == []
    assert [await Memory(name, store=any_store).search("quokka") for name in ("zelda", "other")] == [
        {},
        {"fact": "quokka"},
    ]


async def test_nothing_is_deleted_for_empty_tags_or_while_a_run_is_live():
    await say("remember quokka", "zelda")
    with pytest.raises(ConfigError, match="every run"):
        await runs.delete(tags={})

    async def try_to_erase(request):
        with pytest.raises(RunBusyError):
            await runs.delete(tags={"customer": "zelda"})
        return "Busy."

    assert (await host.run("hi", tags={"customer": "zelda"}, model=ScriptedModel(try_to_erase))).output == "Busy."
    assert (len(await runs.list()), await Memory("zelda").get("fact")) == (2, "quokka")
