"""Asking a question of some files, and following up on the answer."""

import dataclasses
import os
import uuid
from collections.abc import Sequence
from typing import Any

from depone.control.listing import list_runs
from depone.control.run import start
from depone.core.encoding import compact
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.run.turns import messages_of_turn
from depone.store.connect import open_store
from depone.store.conversations import Conversation
from depone.store.store import RunInfo, Store

TEAM = "research"
Sources = Sequence[str | os.PathLike[str]]


async def ask(
    question: str, options: Options, *, sources: Sources = (), effort: str | None = None, follows: str | None = None
) -> Outcome[Any]:
    """Answer a question from these folders and files, or as a follow-up to the run whose id is `follows`."""
    team, options = await prepare_ask(options, sources=sources, effort=effort, follows=follows)
    return await start(team, question, options)


async def prepare_ask(
    options: Options, *, sources: Sources = (), effort: str | None = None, follows: str | None = None
) -> tuple[Runnable[Any], Options]:
    """Return the team and the options for one question, which is a turn of a conversation.

    A follow-up has the sources, effort, models and tags of the answer that it follows, unless others are given.
    """
    from depone import teams  # slow to import

    settings = compact(effort=effort)
    if follows is not None or options.run_id:
        async with open_store(options.store) as store:
            earlier = None if follows is None else await store.get(follows)
            if earlier and not _is_answer(earlier):
                raise ConfigError(f'Run "{follows}" was not started by `depone ask`, so it cannot be followed up.')
            if existing := options.run_id and await store.find(options.run_id):
                # The same id resumes that run, which already has its place in a conversation or outside any.
                options = dataclasses.replace(options, conversation=existing.conversation)
            else:
                options = await _after(store, earlier, options) if earlier else _in_new_conversation(options)
        if earlier:
            launch = earlier.setup["launch"]
            sources, settings = sources or launch["sources"], launch["settings"] | settings
    else:
        options = _in_new_conversation(options)
    if not sources:
        raise ConfigError('Say where to look: depone ask "QUESTION" --from FOLDER')
    launch = teams.launch(TEAM, sources, settings)
    return teams.from_launch(launch), dataclasses.replace(options, launch=launch)


async def last_answer(store: Store) -> str:
    """Return the id of the newest run that can be followed up."""
    async for info, _ in list_runs(store, team=TEAM):
        if _is_answer(info) and not info.batch:
            return info.run_id
    raise ConfigError('There is no earlier answer to continue from. Start with: depone ask "QUESTION" --from FOLDER')


def _is_answer(info: RunInfo) -> bool:
    return (info.setup.get("launch") or {}).get("team") == TEAM


def _in_new_conversation(options: Options) -> Options:
    return dataclasses.replace(options, conversation=options.conversation or f"ask-{uuid.uuid4().hex[:12]}")


async def _after(store: Store, earlier: RunInfo, options: Options) -> Options:
    kept = ("model", "roles", "objects", "model_settings", "tags")
    inherited = options.over({name: earlier.setup[name] for name in kept if name in earlier.setup})
    options = dataclasses.replace(
        options,
        model=inherited.model,
        roles=inherited.roles,
        model_settings=inherited.model_settings,
        tags=inherited.tags,
    )
    conversation = Conversation(store.database, earlier.conversation) if earlier.conversation else None
    if conversation and await conversation.last_run_id() == earlier.run_id:
        return dataclasses.replace(options, conversation=conversation.id)
    # Later turns are not what the user is following up, so a new conversation branches off here.
    before = await conversation.messages(earlier.setup["turn"]["position"]) if conversation else []
    history = [*before, *await messages_of_turn(store, earlier)]
    return dataclasses.replace(_in_new_conversation(options), history=history)
