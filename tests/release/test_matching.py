"""Agents of one name, whose paths the release made from wording, are told apart by the data that they were given."""

import asyncio
import contextlib
import re
import sqlite3

import pytest
from pydantic import BaseModel

from depone import Agent, Team, runs
from depone.testing import ScriptedModel


class Old(BaseModel):
    order: str


class New(Old):
    locale: str = "en"


def version(kind, orders, is_given):
    async def desk(run, task):
        clerk = Agent("clerk", f"Handle a {kind.__name__}.")
        jobs = [kind(order=order) for order in orders]
        asked = [run.ask(clerk, "Do it.", given=job) if is_given else run.ask(clerk, job) for job in jobs]
        replies = {order: outcome.output for order, outcome in zip(orders, await asyncio.gather(*asked), strict=True)}
        await run.clarify("Done?")
        return replies

    return Team(desk)


def as_released(store):
    """Make the journal look like the release's: no rule, and hashes that today's code cannot make."""
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        database.create_function("rehash", 1, lambda path: re.sub(r"(?<=clerk-)\w{8}", lambda m: m[0][::-1], path))
        database.execute("UPDATE records SET path = rehash(path)")
        database.execute("UPDATE records SET body = json_remove(body, '$.rule') WHERE kind = 'session'")


@pytest.mark.parametrize("is_given", [False, True])
async def test_a_recorded_result_goes_only_to_the_request_with_its_data(is_given, store):
    model = ScriptedModel(lambda request: "".join(filter(str.isdigit, request.messages[-1].content)))
    await version(Old, "123", is_given).run("", model=model, run_id="r")
    as_released(store)

    other = await runs.answer("r", "Yes.", team=version(New, "129", is_given), model=model)
    reordered = await runs.answer("r", "Yes.", team=version(New, "321", is_given), model=model)

    assert other.reason == "diverged"
    assert (reordered.output, len(model.requests)) == ({"1": "1", "2": "2", "3": "3"}, 3)
