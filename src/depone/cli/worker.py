from typing import Any

import typer

commands = typer.Typer()


def submitter(address: str, *, detach: bool) -> Any:
    """What `depone run --temporal` calls in place of `runner.execute`, for one run or for each row of a batch."""
    raise NotImplementedError
