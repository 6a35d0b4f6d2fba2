"""Python for models, in pydantic-monty: an interpreter in a worker process, with no files and no network."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from depone.core.errors import ConfigError, ToolError, require
from depone.runtime.definitions.tool import Tool, ToolResult, Toolset, tool

MAX_OUTPUT_BYTES = 1_000_000
_WORKERS = 4

DESCRIPTION = """\
Run a Python script in a sandbox, and get what it prints and the value of its last expression.

It is a subset of Python with a few standard modules, such as math, json, re and datetime. There are no other \
packages, no files and no network, and nothing is kept between calls. A script may take {seconds:g} seconds. \
What it prints is not a source and cannot back a claim."""


def python(*, seconds: float = 10.0, memory_mb: int = 256) -> Toolset:
    """A tool that runs a model's Python in a sandbox. What it prints is never evidence."""
    if not (seconds > 0 and memory_mb > 0):
        raise ConfigError("python(): seconds and memory_mb must be above 0.")
    require("pydantic_monty", "sandbox")
    return Sandbox(seconds, memory_mb)


@dataclass(frozen=True, eq=False)
class Sandbox(Toolset):
    seconds: float
    memory_mb: int

    @contextlib.asynccontextmanager
    async def open(self, notify: Callable[[str], None]) -> AsyncIterator[Sequence[Tool]]:
        import pydantic_monty as monty

        limits = monty.ResourceLimits(max_feed_duration_secs=self.seconds, max_memory=self.memory_mb * 2**20)

        async def run_script(code: str) -> ToolResult:
            printed = monty.CollectString(MAX_OUTPUT_BYTES)
            try:
                async with pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session:
                    value = await session.feed_run(code, print_callback=printed)
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                raise ToolError(printed.output + error.display()) from None
            except monty.MontyError as error:
                raise ToolError(f"{printed.output}The script was stopped: {error}") from None
            shown = "" if value is None else repr(value)
            if len(shown) > MAX_OUTPUT_BYTES:
                raise ToolError(f"The last value is longer than {MAX_OUTPUT_BYTES:,} characters. Return less.")
            return ToolResult(printed.output + shown or "The script printed nothing.")

        async with monty.AsyncMonty(min_processes=0, max_processes=_WORKERS) as pool:
            # The sandbox keeps the time limit itself, so waiting for a free worker does not count against it.
            description = DESCRIPTION.format(seconds=self.seconds)
            yield [tool(run_script, name="python", description=description, effect="read", timeout=None)]
