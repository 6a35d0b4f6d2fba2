"""Keeping a service's runs going across crashes, deploys and expired requests."""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import AsyncIterator
from typing import Any

from depone.control.listing import list_runs, needs_resume
from depone.control.run import resume
from depone.core.errors import ConfigError, DeponeError, RunBusyError
from depone.core.status import Status
from depone.core.tasks import cancel_and_wait, detach, detached_tasks
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.store.connect import open_store
from depone.store.store import INTERRUPTED, Store

_AT_ONCE = 16

log = logging.getLogger("depone")


@contextlib.asynccontextmanager
async def supervise(team: Runnable[Any], every: float, options: Options) -> AsyncIterator[None]:
    if not every > 0 or options.run_id or options.conversation:
        raise ConfigError("supervise needs `every` above 0, and takes no run_id or conversation.")
    async with open_store(options.store) as store:
        watcher = asyncio.create_task(_watch(store, team, every, dataclasses.replace(options, store=store)))
        try:
            yield
        finally:
            await cancel_and_wait([watcher])
            await cancel_and_wait(detached_tasks())


async def _watch(store: Store, team: Runnable[Any], every: float, options: Options) -> None:
    resuming: set[str] = set()
    slots = asyncio.Semaphore(_AT_ONCE)

    async def resume_one(run_id: str) -> None:
        try:
            async with slots:
                if await needs_resume(store, await store.get(run_id)):  # another process may have been quicker
                    await resume(run_id, team, options)
        except RunBusyError:
            pass
        except Exception as error:
            log.error('Run "%s" could not be resumed. %s', run_id, error, exc_info=not isinstance(error, DeponeError))
        finally:
            resuming.discard(run_id)

    while True:
        try:
            for status in (INTERRUPTED, Status.WAITING):
                async for info, _ in list_runs(store, status=status, team=team.name):
                    # A batch resumes its own rows, under its total budget.
                    if info.run_id not in resuming and not info.batch and await needs_resume(store, info):
                        resuming.add(info.run_id)
                        detach(asyncio.create_task(resume_one(info.run_id)))
        except DeponeError as error:
            log.error("The runs of %s could not be listed. %s", team.name, error)
        await asyncio.sleep(every)
