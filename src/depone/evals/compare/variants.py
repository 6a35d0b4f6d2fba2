"""The variants to compare: the team, its baselines, other teams, and the team without each of its roles."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from depone import ConfigError, Runnable, teams
from depone.core.command_lines import split_command
from depone.core.encoding import digest
from depone.evals.compare import baselines
from depone.evals.roles import StubModel, members
from depone.models.base import Model
from depone.runtime.definitions.options import Options
from depone.teams.versions import code_hashes, definition_hash, source_of
from depone.tools.sources import redirected

VariantKind: TypeAlias = Literal["team", "baseline", "variant", "ablation"]
Paths: TypeAlias = tuple[Path, ...]


@dataclass(frozen=True)
class Candidate:
    """A team as the user named it, which can be loaded again over each case's sources."""

    team: Runnable[Any] | str
    settings: Mapping[str, str]

    @property
    def is_code(self) -> bool:
        """A Python team names its own folders, so other sources can reach it only by redirection."""
        return not isinstance(self.team, str) or self.team.endswith(".py") or ":" in Path(self.team).name

    def load(self, sources: Paths) -> Runnable[Any]:
        if not isinstance(self.team, str):
            return self.team
        return teams.load(self.team, sources=() if self.is_code else sources, settings=self.settings)

    def variant_from(self, variant: Runnable[Any] | str) -> "Candidate":
        """Parse a team, settings, or both: `other.yaml`, `mode=coordinator`, `research effort=high`."""
        if not isinstance(variant, str) or "=" not in variant or Path(variant).exists():
            return Candidate(variant, {})
        try:
            parts = split_command(variant)
        except ValueError:
            parts = variant.split()
        settings = dict(part.split("=", 1) for part in parts if "=" in part)
        named = [part for part in parts if "=" not in part]
        if len(named) > 1 or (not named and self.is_code):
            raise ConfigError(f'The variant "{variant}" must be one team, NAME=VALUE settings of a team file, or both.')
        return Candidate(named[0], settings) if named else Candidate(self.team, {**self.settings, **settings})


@dataclass(frozen=True)
class Variant:
    """One variant, ready to run over one set of sources."""

    name: str
    kind: VariantKind
    target: Runnable[Any]
    options: Options
    version: str
    """A hash that changes when earlier runs can no longer be reused."""
    roots: Paths = ()
    """What its `files(...)` must be redirected to."""
    dropped: str = ""

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return redirected(*self.roots) if self.roots else contextlib.nullcontext()


def build_variants(
    candidate: Candidate,
    others: Sequence[tuple[str, Candidate]],
    sources: Paths,
    options: Options,
    model: Model,
    *,
    ablate: bool,
) -> list[Variant]:
    """Return every variant, with the team first. `model` is the model of its baselines."""
    own = _loaded("", "team", candidate, sources, options)
    alone = dataclasses.replace(options, roles={})
    with own.reading():
        if own.roots and not baselines.files_of(own.target):
            raise ConfigError(f'"{own.name}" has no files(...) among its tools, so it cannot read the sources given.')
        simpler = [baselines.one_call(own.target, options, model), baselines.one_agent(own.target, options)]
    variants = [own]
    for team in simpler:
        version = digest([own.version, definition_hash(team, alone)])
        variants.append(Variant(team.name, "baseline", team, alone, version, own.roots))
    variants += [_loaded(name, "variant", other, sources, options) for name, other in others]
    roles = dict.fromkeys(agent.name for agent in members(own.target))
    for role in roles if ablate and len(roles) > 1 else ():
        without = dataclasses.replace(own.options, roles={**options.roles, role: StubModel()})
        variants.append(
            dataclasses.replace(own, name=f"without {role}", kind="ablation", options=without, dropped=role)
        )
    return _with_unique_names(variants)


def _loaded(name: str, kind: VariantKind, candidate: Candidate, sources: Paths, options: Options) -> Variant:
    team = candidate.load(sources)
    if isinstance(candidate.team, str) and not (candidate.is_code and sources):
        options = dataclasses.replace(options, launch=teams.launch(candidate.team, sources, candidate.settings))
    code = [code_hashes(team, options.launch), source_of(team)]
    version = digest([definition_hash(team, options), code, [str(source) for source in sources]])
    return Variant(name or team.name, kind, team, options, version, sources if candidate.is_code else ())


def _with_unique_names(variants: Sequence[Variant]) -> list[Variant]:
    named: dict[str, Variant] = {}
    for number, variant in enumerate(variants, 1):
        name = f"{variant.name} ({number})" if variant.name in named else variant.name
        named[name] = dataclasses.replace(variant, name=name)
    return list(named.values())
