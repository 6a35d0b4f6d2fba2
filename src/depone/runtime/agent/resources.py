"""The models and toolsets of one run. Each is set up once, when an agent first needs it."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any

from depone.core.tasks import cancel_and_wait
from depone.models.base import Model, prepare_model
from depone.runtime.definitions.agent import Agent, by_name
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.tool import Tool, Toolset
from depone.runtime.replay.supervisor import Supervisor


def chosen_model(agent: Agent[Any], options: Options) -> str | Model:
    return options.roles.get(agent.name) or agent.model or options.model or "local"


class Resources:
    def __init__(self, options: Options, supervisor: Supervisor, notify: Callable[[str], None]) -> None:
        self._options = options
        self._supervisor = supervisor
        self.notify = notify
        self._ready: dict[Any, asyncio.Future[Any]] = {}
        self._kept_alive: list[object] = []
        self._holders: list[asyncio.Task[None]] = []

    async def model_for(self, agent: Agent[Any]) -> Model:
        choice = chosen_model(agent, self._options)
        model: Model = await self._once(choice, functools.partial(self._prepare, choice))
        return model

    async def tools_for(self, agent: Agent[Any]) -> dict[str, Tool]:
        tools: list[Tool] = []
        for item in agent.tools:
            if isinstance(item, Toolset):
                tools += await self._once(item, functools.partial(self._hold_open, item))
            else:
                tools.append(item)
        return by_name(agent.name, tools)

    async def close(self) -> None:
        await cancel_and_wait(self._holders)

    async def _once(self, thing: object, provide: Callable[[asyncio.Future[Any]], Coroutine[Any, Any, None]]) -> Any:
        """Set something up in a task of its own, so that no single agent's cancellation undoes it."""
        key = thing if isinstance(thing, str) else id(thing)
        if key not in self._ready:
            self._ready[key] = asyncio.get_running_loop().create_future()
            self._holders.append(self._supervisor.spawn(provide(self._ready[key])))
            self._kept_alive.append(thing)  # otherwise its id could be given to another object
        ready = self._ready[key]
        return ready.result() if ready.done() else await asyncio.shield(ready)

    async def _prepare(self, choice: str | Model, ready: asyncio.Future[Any]) -> None:
        model = self._options.build(choice)
        await prepare_model(model, self.notify)
        ready.set_result(model)

    async def _hold_open(self, toolset: Toolset, ready: asyncio.Future[Any]) -> None:
        async with toolset.open(self.notify) as tools:
            ready.set_result(tools)
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                # The run is over. The toolset closes in the ordinary way, and is free to await.
                asyncio.current_task().uncancel()  # type: ignore[union-attr]
