"""The tools that a team file can name, and their options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from depone import ConfigError, Tool, Toolset, tools
from depone.core.encoding import digest
from depone.core.errors import suggest
from depone.teams import code
from depone.teams.document import Place, Section, problem, validated
from depone.teams.spec import Amount, Count, Patterns, SomeTexts, Texts, flatten


def _or_else(sentence: str) -> WrapValidator:
    """Give one error for a value that fits no member of a union, in place of one for each member."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise problem(sentence) from None

    return WrapValidator(validate)


Approval: TypeAlias = Annotated[
    bool | str,
    Field(union_mode="left_to_right"),
    _or_else('"approval" takes true, false or a function, such as "rules.py:is_risky".'),
]
Approvals: TypeAlias = Annotated[
    Texts | dict[str, Approval],
    _or_else('"approval" takes a list of tools, or a mapping from tools to true or to a function.'),
]


class NoOptions(Section):
    pass


class Folders(Section):
    roots: Texts | None = Field(None, alias="from")
    """Folders or files, relative to this file. By default, the team's sources."""


class FilesOptions(Folders):
    """Search and read files."""

    include: Patterns | None = None
    """Patterns as in .gitignore."""
    exclude: Patterns | None = None
    allow_empty: bool = False
    """Having nothing to read is no error: the agent is idle, and is left out of a fan-out or a delegation."""


class SqlOptions(Folders):
    """Read-only SQL over tables."""

    max_rows: Count | None = None
    seconds: Amount | None = None
    memory_mb: Count | None = None
    required: bool = True
    """If false, finding no table gives no tool instead of an error."""


class PythonOptions(Section):
    """Python in a sandbox."""

    seconds: Amount | None = None
    memory_mb: Count | None = None


class WebOptions(Section):
    """Fetch pages from the hosts that are allowed."""

    allow: SomeTexts
    max_bytes: Count | None = None
    seconds: Amount | None = None


class McpOptions(Section):
    """An MCP server's tools. Each is a write, unless it is named in `read` or `idempotent`."""

    server: SomeTexts
    """A URL, a command line, or a command as a list. A command starts in this file's folder."""
    tools: Texts | None = None
    read: Texts | None = None
    idempotent: Texts | None = None
    sources: Texts | None = None
    """Tools whose results are evidence."""
    approval: Approvals | None = None
    """Tools that wait for a person. In a mapping, each has true, or a function such as rules.py:is_large."""
    approval_timeout: Amount | None = None
    env: dict[str, str] | None = None
    headers: dict[str, str] | None = None
    prefix: str | None = None
    timeout: Amount | None = None


class RemoteOptions(Section):
    """A remote A2A agent."""

    url: str
    name: str | None = None
    description: str | None = None
    token: str | None = None
    effect: Literal["read", "idempotent", "write"] | None = None
    approval: Approval = False
    """True, or a function of the task, such as rules.py:is_risky."""
    approval_timeout: Amount | None = None
    timeout: Amount | None = None


OPTIONS: dict[str, type[Section]] = {
    "files": FilesOptions,
    "calculator": NoOptions,
    "sql": SqlOptions,
    "python": PythonOptions,
    "web": WebOptions,
    "mcp": McpOptions,
    "remote_agent": RemoteOptions,
    "ask_user": NoOptions,
}

_READ_ONLY_MODULES = ("depone.tools.tables", "depone.tools.fetching", "depone.tools.sandbox")
"""The modules whose toolsets have no side effects."""


@dataclass(frozen=True, slots=True, eq=False)
class Grant:
    """A tool, with a description of what it lets an agent see and do. It never includes a variable's value."""

    tool: Tool | Toolset
    name: str
    reads: str = ""
    """The untrusted text that it returns, which may contain instructions."""
    changes: str = ""
    """Its side effect, if it has one."""
    may_be_empty: bool = False


def grant_of(tool: Tool | Toolset) -> Grant:
    """Describe a tool that was made in Python."""
    if isinstance(tool, Tool):
        effect = "" if tool.effect == "read" else tool.effect + ", after approval" * (tool.approval is True)
        effect += ", if a rule or a person allows it" if effect and callable(tool.approval) else ""
        return Grant(tool, tool.name, f"what {tool.name} returns" * tool.source, effect)
    if isinstance(tool, tools.Files):
        return Grant(tool, "files", f"the files in {_display(tool.roots)}")
    name = type(tool).__name__
    if type(tool).__module__.startswith(_READ_ONLY_MODULES):
        return Grant(tool, name.lower(), "" if name == "Sandbox" else f"what {name.lower()} returns")
    return Grant(tool, name, f"what {name} returns", "may write")  # only opening it would tell


@dataclass(frozen=True, slots=True)
class Toolbox:
    sources: Sequence[Path]
    _made: dict[str, Grant] = field(default_factory=dict)
    """Agents that name the same tool share it, and so share its index or server."""

    def grant(self, name: str, options: Mapping[str, Any], place: Place) -> Grant:
        key = digest([name, options])
        if key not in self._made:
            self._made[key] = self._make(name, options, place / name)
        return self._made[key]

    def _make(self, name: str, options: Mapping[str, Any], place: Place) -> Grant:
        if code.is_reference(name):
            found = code.find(name, place)
            is_ready = isinstance(found, Toolset) and not options
            return grant_of(found if is_ready else code.as_tool(found, options, self.sources, place))
        if name not in OPTIONS:
            hint = suggest(name, OPTIONS) or f' Use one of {", ".join(OPTIONS)}, or your own, as "tools.py:{name}".'
            hint = f" For several, write [{name}]." if "," in name else hint
            raise place.error(f'there is no tool "{name}".{hint}')
        chosen = validated(OPTIONS[name], options, place)
        roots = self._roots(name, chosen, place) if isinstance(chosen, Folders) else []
        values = chosen.model_dump(exclude_unset=True, exclude={"roots"})
        if "approval" in values:
            values["approval"] = _with_rules(values["approval"], place / "approval")
        try:
            return _built_in(name, roots, values, place)
        except ConfigError as error:
            raise place.error(str(error)) from error

    def _roots(self, name: str, chosen: Folders, place: Place) -> Sequence[Path]:
        if roots := [place.path(root) for root in chosen.roots or ()] or self.sources:
            return roots
        raise place.error(f'"{name}" has nothing to read. Add "sources" to this file, or give --from PATH.')


def _with_rules(approval: Any, place: Place) -> Any:
    """Replace each reference to an approval function with that function."""
    if isinstance(approval, dict):
        return {name: _with_rules(rule, place / name) for name, rule in approval.items()}
    return code.find(approval, place) if isinstance(approval, str) else approval


def _built_in(name: str, roots: Sequence[Path], options: dict[str, Any], place: Place) -> Grant:
    def written(key: str) -> str:
        return " ".join(flatten((place / key).written or []))

    match name:
        case "files":
            filters = [f"{word} {written(key)}" for key, word in _FILTERS.items() if written(key)]
            reads = f"the files in {_display(roots)}" + (f" ({'; '.join(filters)})" if filters else "")
            return Grant(tools.files(*roots, **options), name, reads, may_be_empty=options.get("allow_empty", False))
        case "sql":
            return Grant(tools.sql(*roots, **options), name, f"the tables in {_display(roots)}")
        case "web":
            return Grant(tools.web(**options), name, f"web pages at {written('allow')}")
        case "python":
            return Grant(tools.python(**options), name)
        case "mcp":
            return _mcp(options, place)
        case "remote_agent":
            grant = grant_of(remote := tools.remote_agent(**options))
            return Grant(remote, grant.name, f"what {grant.name} replies", grant.changes)
    return Grant(getattr(tools, name), name)


_FILTERS = {"include": "only", "exclude": "not"}


def _mcp(options: dict[str, Any], place: Place) -> Grant:
    words = options.pop("server")
    server = words[0] if isinstance((place / "server").written, str) else words
    is_url = words[0].lower().startswith(("http://", "https://"))
    toolset = tools.mcp(words[0] if is_url else server, cwd=None if is_url else place.path("."), **options)
    offered, reading = options.get("tools", ["*"]), options.get("read", [])
    writing = [] if "*" in reading else [name for name in offered if name not in reading]
    approving = options.get("approval") or []
    if isinstance(approving, dict):
        approving = [] if any(rule is not True for rule in approving.values()) else list(approving)
    effect = "write" + ", after approval" * ("*" in approving or set(writing) <= set(approving))
    name = "mcp: " + ("every tool" if "*" in offered else ", ".join(offered))
    return Grant(toolset, name, "what an MCP server returns", effect if writing else "")


def _display(paths: Sequence[Path]) -> str:
    here = Path.cwd()
    return ", ".join(str(path.relative_to(here) if path.is_relative_to(here) else path) for path in paths)
