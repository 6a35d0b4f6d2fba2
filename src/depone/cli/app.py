"""The command tree, and how the program ends."""

import os
import sys
from typing import Annotated

import typer

import depone
from depone.cli import chat, decisions, evals, history, listing, run, serve, teams
from depone.cli.terminal import printable
from depone.control.config import export_defaults
from depone.core.errors import ConfigError, DeponeError
from depone.core.status import USAGE_EXIT_CODE, Status

app = typer.Typer(
    help="Teams of LLM agents whose citations are checked, whose budgets hold, and whose runs survive a kill.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (run, chat, teams, listing, decisions, history, evals, serve):
    app.add_typer(module.commands)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"depone {depone.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    export_defaults()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")  # a character that the terminal lacks must not cost the answer
    try:
        try:
            app(prog_name="depone")
        finally:
            sys.stdout.flush()  # here, where a reader that has gone, such as `head`, can be met in silence
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Status.FAILED.exit_code)
    except DeponeError as error:
        print(f"depone: {printable(str(error))}", file=sys.stderr)
        sys.exit(USAGE_EXIT_CODE if isinstance(error, ConfigError) else Status.FAILED.exit_code)
