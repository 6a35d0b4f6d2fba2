"""`depone run --input`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from depone.core.outcome import Outcome
from depone.runtime.options import Options
from depone.runtime.runnable import Runnable


def run_batch(
    team: Runnable[Any],
    template: str,
    input: Path,
    output: Path | None,
    options: Options,
    *,
    total_tokens: int | None,
    total_cost: float | None,
    as_json: bool,
    quiet: bool,
    run_row: Callable[[Runnable[Any], Any, Options], Awaitable[Outcome[Any]]],
) -> None:
    raise NotImplementedError
