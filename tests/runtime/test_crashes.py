"""A crash at every journal boundary of a random team. For more teams, pass pytest `--seeds 200`."""

import itertools
import random
from collections import Counter

import pytest

from depone import StoreError, runs
from depone.core.records import Kind
from depone.store.connect import open_store
from depone.store.store import Store
from tests.runtime.random_teams import BRANCHES, LEAVES, World, plan


class Crashing:
    """A database whose user dies at its nth commit: that one lands unacknowledged, and none after it does."""

    def __init__(self, database, commits):
        self._database = database
        self.left = commits

    def __getattr__(self, name):
        return getattr(self._database, name)

    async def write(self, script):
        self.left -= 1
        left = self.left
        result = await self._database.write(script) if left >= 0 else None
        if left <= 0:
            raise StoreError("crashed")
        return result


def recorded_replies(records):
    return {record.body["message"]["private"] for record in records if record.kind == Kind.REPLY}


async def finish(world, run_id, store):
    """Resume, settling each unknown effect as a person who looked at the world would."""
    options = {"team": world.team, "model": world.model, "store": store}
    outcome = await runs.resume(run_id, **options)
    while outcome.reason == "unknown_effect":
        item = outcome.pending[0]
        word = "done" if world.writes[item.arguments["label"]] else "retry"
        outcome = await runs.answer(run_id, word, pending=item.id, **options)
    return outcome


async def test_a_crash_at_any_boundary_of_a_random_team_repeats_nothing_and_loses_nothing(team_seed):
    assert await crash_at_every_boundary(plan(random.Random(team_seed), 2), team_seed) > 5


@pytest.mark.parametrize("kind", [*LEAVES, *BRANCHES])
async def test_so_does_a_crash_in_each_part_that_the_teams_are_made_of(kind):
    children = [("write", "t.0", []), ("ask", "t.1", [])] if kind in BRANCHES else []
    assert await crash_at_every_boundary((kind, "t", children)) > 3


async def crash_at_every_boundary(shape, seed=0):
    """Returns the first boundary that the team never reached."""
    async with open_store() as store:
        for boundary in itertools.count(2):
            world, run_id = World(shape, seed), f"crash-{boundary}"
            database = Crashing(store.database, boundary)
            await world.team.run("go", model=world.model, store=Store(database), run_id=run_id)
            if database.left > 0:
                break
            before = await store.records(run_id)
            world.asked.clear()

            outcome = await finish(world, run_id, store)

            assert outcome.status == "completed", (boundary, outcome.detail)
            assert (await store.records(run_id))[: len(before)] == before
            assert not recorded_replies(before) & set(world.asked), boundary
            assert set(Counter(label.partition("@")[0] for label in world.writes.elements()).values()) <= {1}, boundary
            log = outcome.board.get("log", [])
            assert len(log) == len(set(log))
            assert {label for label in world.writes if "+" in label} <= set(log)
            replayed = await runs.replay(run_id, team=world.team, store=store)
            assert (replayed.to_json(), replayed.board) == (outcome.to_json(), outcome.board)
    return boundary
