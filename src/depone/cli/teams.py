"""`depone teams`, `depone init` and `depone check`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from depone.cli import options as o
from depone.cli.terminal import console, print_json, styled, table
from depone.core.encoding import plain

if TYPE_CHECKING:
    from depone.teams.audit import Audit

commands = typer.Typer()


@commands.command()
def teams(
    as_json: o.AsJson = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of team files.")] = False,
) -> None:
    """List the built-in teams."""
    from depone.teams import catalog
    from depone.teams.schema import schema_text

    if schema:
        print(schema_text(), end="")
        return
    listed = [catalog.about(name) for name in catalog.BUILT_IN]
    if as_json:
        print_json(listed)
        return
    grid, out = table("team", "what it does", "settings"), console()
    for team in listed:
        settings = (f"{name}={'|'.join(own['choices']) or own['default']}" for name, own in team["settings"].items())
        grid.add_row(styled(team["name"], "cyan"), styled(team["description"]), styled(" ".join(settings)))
    out.print(grid)
    out.print('\nRun one with: depone run NAME "TASK" --from FOLDER\nMake it your own with: depone init NAME')


@commands.command()
def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The built-in team to start from.")] = "research",
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="Where it goes. By default, NAME.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a commented, working team and its example files. Nothing is overwritten."""
    from depone.teams import catalog

    written = catalog.copy(name, folder or Path(name))
    file = next(path for path in written if path.name == catalog.TEAM_FILE)
    if as_json:
        print_json({"team": str(file), "files": list(map(str, written))})
        return
    example, out = catalog.about(name)["example"], console()
    out.print(styled("\n".join(f"wrote {path}" for path in written)), soft_wrap=True)
    task = f' "{example}"' if example else ""
    quoted = shlex.quote(str(file))
    out.print(styled(f"\nNext:\n  depone check {quoted}\n  depone run {quoted}{task}"), soft_wrap=True)


@commands.command()
@o.with_flags(o.SETUP, "as_json")
def check(reference: o.TeamArgument, flags: o.Flags) -> None:
    """Validate a team, and show who can see and do what. No model is called."""
    from depone.teams.audit import audit
    from depone.teams.loading import inspect

    report = audit(inspect(reference, flags.sources or [], flags.settings))
    if flags.as_json:
        print_json(plain(report))
        return
    out = console()
    out.print(styled(f"{reference} is valid.\n", "green"))
    for agent in report.agents:
        out.print(styled(agent.name, "bold"))
        out.print(styled(f"  sees: {', '.join(agent.sees)}\n  can:  {', '.join(agent.can) or 'only answer'}"))
    if not report.agents:
        out.print("No agents can be found without running it.")
    out.print("\n" + _worst_case(report))
    for warning in report.warnings:
        out.print(styled(f"warning: {warning}", "yellow"))


def _worst_case(report: "Audit") -> str:
    if report.max_calls is None:
        return f"Worst case: {report.budget_calls:,} model calls, which is the budget. Python decides the rest."
    steps = f"Worst case: {report.max_calls:,} model calls, besides retries and merges of oversized reports."
    return f"{steps} The budget allows {report.budget_calls:,}."
