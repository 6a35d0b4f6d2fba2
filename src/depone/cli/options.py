"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from depone.core.errors import ConfigError
from depone.core.usage import Budget
from depone.runtime.options import Options

TeamArgument = Annotated[str, typer.Argument(metavar="TEAM", help="A built-in name, a .yaml file, or file.py:name.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]

Models = Annotated[
    list[str] | None,
    typer.Option("--model", "-m", metavar="[ROLE=]MODEL", help="The run's model, or one role's. May be repeated."),
]
StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="PATH|URL", help="Where runs are kept. Also DEPONE_STORE.")
]
RunId = Annotated[
    str | None, typer.Option("--run-id", metavar="ID", help="Name the run. The same id and task resume it.")
]
MaxTokens = Annotated[int | None, typer.Option("--max-tokens", min=0, metavar="N", help="The run's budget in tokens.")]
MaxCost = Annotated[float | None, typer.Option("--max-cost", min=0, metavar="USD", help="The run's budget in dollars.")]
MaxCalls = Annotated[
    int | None, typer.Option("--max-calls", min=0, metavar="N", help="The run's budget in model calls.")
]
MaxSeconds = Annotated[float | None, typer.Option("--max-seconds", metavar="N", help="The run's budget in seconds.")]
MaxAgents = Annotated[int | None, typer.Option("--max-agents", min=0, metavar="N", help="How many agents may start.")]
Concurrency = Annotated[int | None, typer.Option("--concurrency", min=1, metavar="N", help="How much runs at once.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
AsMarkdown = Annotated[bool, typer.Option("--markdown", help="Print the result as Markdown.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
Sources = Annotated[
    list[Path] | None, typer.Option("--from", metavar="PATH", help="A folder or file to read. May be repeated.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="One of the team's own settings. May be repeated."),
]
Effort = Annotated[
    str | None,
    typer.Option("--effort", metavar="low|medium|high", help="How many agents research, and how much is reviewed."),
]
TeamOption = Annotated[
    str | None, typer.Option("--team", metavar="TEAM", help="The team's code, if it has moved or changed.")
]


def pairs(values: Sequence[str] | None, flag: str, form: str = "NAME=VALUE") -> dict[str, str]:
    parsed = {}
    for value in values or ():
        name, equals, rest = value.partition("=")
        if not equals or not name:
            raise ConfigError(f'{flag} takes {form}, not "{value}".')
        parsed[name] = rest
    return parsed


def settings_from(settings: Sequence[str] | None, effort: str | None = None) -> dict[str, str]:
    return pairs(settings, "--set") | ({"effort": effort} if effort else {})


def options(
    models: Sequence[str] | None = None,
    store: str | None = None,
    *,
    team: object = None,
    tokens: int | None = None,
    cost: float | None = None,
    calls: int | None = None,
    seconds: float | None = None,
    agents: int | None = None,
    **rest: Any,
) -> Options:
    """Options from the common flags. They are laid over the budget in `team`'s file, if it has one."""
    by_role = [model for model in models or () if "=" in model.partition(":")[0]]
    default = [model for model in models or () if model not in by_role]
    if len(set(default)) > 1:
        raise ConfigError("--model was given twice. For one role, write --model ROLE=MODEL.")
    flags = Budget(tokens=tokens, cost=cost, calls=calls, seconds=seconds, agents=agents).explicit
    own = (getattr(team, "budget", None) or Budget()).explicit
    return Options(
        model=default[0] if default else None,
        roles=pairs(by_role, "--model", "ROLE=MODEL"),
        store=store,
        budget=Budget(**{**own, **flags}),
        **rest,
    )
