"""The keys of a team file. Editors show these docstrings, through the JSON Schema."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from depone import Budget
from depone.teams.document import Section, problem

MAX_NAMES = 200


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def flatten(value: Any) -> Any:
    """Accept one text, a list of texts, or a list of aliases of other lists."""
    if not isinstance(value, list):
        return _as_list(value)
    return [item for part in value for item in (part if isinstance(part, list) else [part])]


def _has_plain_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    if len(mapping) > MAX_NAMES:
        raise problem(f"there are {len(mapping):,} names here, and the limit is {MAX_NAMES}.")
    for name in mapping:
        if not re.fullmatch(r"[^\W\d][\w-]{0,47}", name):
            raise problem(f'"{name}" cannot be a name. Use a letter, then up to 47 letters, digits, _ or -.', name)
    return mapping


def _text_or_file(value: Any) -> Any:
    if isinstance(value, str) or (isinstance(value, dict) and list(value) == ["file"] and type(value["file"]) is str):
        return value
    raise problem('this takes text, or "file: PATH". Put quotes around text that holds ": ", or write it under "|".')


def _with_options(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, str):
        return value, {}
    if isinstance(value, dict) and len(value) == 1:
        ((name, options),) = value.items()
        if options is None or isinstance(options, dict):
            return name, options or {}
    raise problem('this takes a name, or "name:" with its options as a mapping, indented further on the lines below.')


_TEXT = {"type": "string"}
_FILE = {"type": "object", "properties": {"file": _TEXT}, "required": ["file"], "additionalProperties": False}

Texts: TypeAlias = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
SomeTexts: TypeAlias = Annotated[
    list[str], Field(min_length=1), BeforeValidator(_as_list, json_schema_input_type=list[str] | str)
]
Patterns: TypeAlias = Annotated[list[str], BeforeValidator(flatten, json_schema_input_type=list[str | list[str]] | str)]
Count: TypeAlias = Annotated[int, Field(ge=1, le=10**12)]
Amount: TypeAlias = Annotated[float, Field(gt=0)]
TextOrFile: TypeAlias = Annotated[
    str | dict[str, str], BeforeValidator(_text_or_file), WithJsonSchema({"anyOf": [_TEXT, _FILE]})
]
Entry: TypeAlias = Annotated[
    tuple[str, dict[str, Any]],
    BeforeValidator(_with_options),
    WithJsonSchema({"anyOf": [_TEXT, {"type": "object", "maxProperties": 1}]}),
]
Entries: TypeAlias = Annotated[list[Entry], BeforeValidator(_as_list, json_schema_input_type=list[Entry] | str)]
TypeSpec: TypeAlias = Annotated[Any, WithJsonSchema({"type": ["string", "object", "array"]})]
PlainKeys = AfterValidator(_has_plain_keys)


class Limits(Section):
    """A budget. Inside a run, only the limits that are given are added."""

    tokens: Count | None = None
    cost: Annotated[float, Field(ge=0)] | None = None
    """In US dollars."""
    calls: Count | None = None
    seconds: Amount | None = None
    agents: Count | None = None
    """How many agents may start."""

    def budget(self) -> Budget:
        return Budget(**self.model_dump())


class Setting(Section):
    """An option of this team, which `--set NAME=VALUE` sets and `${NAME}` stands for."""

    default: str | None = None
    description: str = ""
    choices: Texts = Field(default_factory=list)
    path: bool = False
    """The value is a path: relative to this file as a default, and to the working folder in `--set`."""


def _as_setting(value: Any) -> Any:
    return value if isinstance(value, dict) else {"default": value}


class Settings(Section):
    settings: Annotated[
        dict[
            str, Annotated[Setting, BeforeValidator(_as_setting, json_schema_input_type=Setting | str | float | bool)]
        ],
        PlainKeys,
    ] = Field(default_factory=dict)
    """The team's own options. Each is a default value, or a mapping that describes it."""


class ModelChoice(Section):
    """A model, with settings of its own."""

    name: str
    """Such as `ollama:qwen3`."""
    base_url: str | None = None
    api_key_env: str | None = None
    """The name of the variable that holds the key."""
    temperature: float | None = None
    reasoning_effort: str | None = None
    max_tokens: Count | None = None
    context_window: Count | None = None
    vision: bool | None = None
    extra_body: dict[str, Any] | None = None
    headers: dict[str, str] | None = None
    price: list[float] | None = None
    """US dollars for a million input tokens, and for a million output tokens."""
    fallback: str | None = None
    timeout: Amount | None = None


def _as_choice(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class Role(Section):
    """An agent."""

    instructions: TextOrFile
    """What the agent is for and how it should work: text, or `file: PATH`."""
    tools: Entries = Field(default_factory=list)
    """files, calculator, sql, python, web, mcp, remote_agent, ask_user, or `file.py:name`."""
    output: TypeSpec = "text"
    """text, document, prose, claim, number, integer, boolean, date, `list of ...`, `one of a, b`, or fields."""
    checks: Entries = Field(default_factory=list)
    """Python functions, as `file.py:name`, that may reject the output."""
    model: Annotated[ModelChoice | None, BeforeValidator(_as_choice, json_schema_input_type=ModelChoice | str)] = None
    """This agent's own model. Only `--model ROLE=MODEL` overrides it."""
    max_steps: Count = 20
    """The most model calls that it may make for one task."""
    compaction: bool = True
    """Whether to make room when the model's context window is nearly full."""
    budget: Limits | None = None


class Review(Section):
    """Research, draft, then review and revise."""

    researcher: str | None = None
    findings: str | None = None
    """An earlier step to write from. With it, a researcher only answers the critic's questions."""
    writer: str
    critic: str
    rounds: Count = 2
    rules: TextOrFile | None = None
    """Rules for the writer to follow and the critic to enforce: text, or `file: PATH`."""

    @model_validator(mode="after")
    def _has_one_source_of_findings(self) -> Self:
        if self.researcher is None and self.findings is None:
            raise problem('a review takes "researcher", "findings" or both.')
        return self


class Research(Section):
    """Answer a question from files, as `depone ask` does, and say what was covered."""

    researcher: str
    """It has the tool `files`, starts with a first search, and writes the draft."""
    reader: str
    """A copy of it reads each part of each file, when the researcher asks for everything to be read."""
    writer: str | None = None
    """It revises the draft."""
    critic: str | None = None
    lead: str | None = None
    """It takes the researcher's place, and briefs copies of the researcher. The writer then writes the draft."""
    rounds: Count = 2

    @model_validator(mode="after")
    def _is_reviewed_by_a_pair(self) -> Self:
        if (self.writer is None) != (self.critic is None) or (self.lead and not self.writer):
            raise problem('"writer" and "critic" go together, and a "lead" needs both.')
        return self


class FanOut(Section):
    """Workers run at once, and a lead with no tools weighs their reports."""

    workers: SomeTexts
    """Agents or teams."""
    lead: str
    items: str | None = None
    """A list from an earlier step. Every worker runs on every item."""
    concurrency: Count = 16


class Delegate(Section):
    """A lead whose tools are other agents."""

    lead: str
    specialists: Texts = Field(default_factory=list)
    """Agents or teams that the lead can ask by name."""
    worker: str | None = None
    """An agent that the lead can start many times, each with a brief."""
    max_starts: Count = 10

    @model_validator(mode="after")
    def _has_someone_to_ask(self) -> Self:
        if not self.specialists and not self.worker:
            raise problem('the lead needs "specialists", a "worker", or both.')
        return self


class Handoff(Section):
    """One agent at a time has the conversation, and may pass it on."""

    agents: SomeTexts
    """The first one starts."""
    routes: dict[str, Texts] | None = None
    """Who may pass to whom. By default, the first agent may pass to any other."""
    max_handoffs: Count = 5


class Peers(Section):
    """Agents message each other, until the first of them gives the answer."""

    agents: SomeTexts
    max_messages: Count = 20


class Verify(Section):
    """Code splits the task, a draft, into claims. An agent judges them, and code checks its quotes and figures."""

    checker: str
    """An agent with the files tool. Its output type is set by this step."""
    batch_size: Count = 20
    """The most claims that it is given at once."""
    concurrency: Count = 4


class Quarantine(Section):
    """A reader with no tools reads untrusted text, and the actor sees only checked fields."""

    untrusted: str
    """The text: `task`, `item`, or an earlier step."""
    reader: str
    actor: str
    check: str | None = None
    """A function, as `file.py:name`, that gets the reader's output and may reject it. `with` adds arguments."""
    checked: Texts = Field(default_factory=list)
    """Text fields that the check proves harmless, which the actor may see."""
    trusted: Texts = Field(default_factory=list)
    """Tools whose results the actor may read."""
    strict: bool = False
    """The actor sees only placeholders."""
    reveal: bool = False
    """Placeholders in the final output are filled in."""


class Expert(Section):
    agent: str
    writes: str
    """The entry that its output becomes."""
    reads: Texts = Field(default_factory=list)
    """The expert runs when all of these entries exist."""
    when: str | None = None
    """A function of the entries, as `file.py:name`, that says when the expert is ready instead."""


class Blackboard(Section):
    """Experts run as the entries that they read appear, until the goal is met."""

    experts: Annotated[list[Expert], Field(min_length=1)]
    goal: str
    """An entry that must exist, or a function of the entries, as `file.py:name`."""
    result: str | None = None
    """The entry that is the step's output. By default, the goal."""
    max_rounds: Count = 10


Steps: TypeAlias = Annotated[dict[str, "Step"], Field(min_length=1), PlainKeys]

_NO_TASK = ("steps", "switch", "call", "collect")
KINDS = (
    "ask",
    "review",
    "research",
    "fan_out",
    "delegate",
    "handoff",
    "peers",
    "quarantine",
    "blackboard",
    "verify",
    "team",
    *_NO_TASK,
)
_REQUIRES = {
    "task": tuple(kind for kind in KINDS if kind not in _NO_TASK),
    "given": ("ask",),
    "with": ("call", "quarantine"),
    "set": ("team",),
    "cases": ("switch",),
    "otherwise": ("switch",),
    "max_items": ("for_each", "fan_out"),
}


class Step(Section):
    """One thing to do, and how."""

    ask: str | None = None
    """An agent to ask."""
    review: Review | None = None
    research: Research | None = None
    fan_out: FanOut | None = None
    delegate: Delegate | None = None
    handoff: Handoff | None = None
    peers: Peers | None = None
    quarantine: Quarantine | None = None
    blackboard: Blackboard | None = None
    verify: Verify | None = None
    team: str | None = None
    """Another team to run: a built-in name, a YAML file, or `file.py:name`."""
    steps: Steps | None = None
    """Steps to run in order. The last one gives the output."""
    switch: str | None = None
    """A setting, or an earlier step's value, that picks one of `cases`."""
    call: str | None = None
    """A Python function to call, as `file.py:name`."""
    collect: Annotated[dict[str, str], Field(min_length=1)] | None = None
    """A mapping to build, from labels to earlier steps or their fields."""

    task: str | None = None
    """The step's own task, in which `{name}` stands for the team's task or an earlier step. By default, `{task}`."""
    given: Texts | None = None
    """Earlier steps, or their fields, that the agent sees as data. Their claims stay citable."""
    with_: dict[str, Any] | None = Field(default=None, alias="with")
    """Arguments for the function."""
    set: dict[str, str] | None = None
    """Settings for the other team."""
    cases: dict[str, "Step"] | None = None
    otherwise: "Step | None" = None
    """What to do if no case matches."""
    for_each: str | None = None
    """A list from an earlier step. The step runs for all of its items at once, each as `item`."""
    max_items: Count = 200
    """A longer list stops the run."""
    optional: bool = False
    """The team continues if this step, or one of its items, does not complete."""
    needs_claims: bool = False
    """If its output holds no claim, the step ends as `blocked: missing_evidence`."""
    budget: Limits | None = None
    """With `for_each`, each item has this budget."""

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if kind in self.model_fields_set)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        keys = {key.removesuffix("_") for key in self.model_fields_set}
        kinds = [kind for kind in KINDS if kind in keys]
        if not kinds:
            raise problem(f"a step needs one of: {', '.join(KINDS)}.")
        if len(kinds) > 1:
            raise problem(f'a step does one thing, but this has "{kinds[0]}" and "{kinds[1]}".', kinds[1])
        for key, partners in _REQUIRES.items():
            if key in keys and keys.isdisjoint(partners):
                hint = ' To pass on an earlier step, name it in "task", as {name}.' * (key == "given")
                raise problem(f'"{key}" goes only with: {", ".join(partners)}.{hint}', key)
        if self.switch is not None and not self.cases:
            raise problem('"switch" needs "cases".', "switch")
        return self


class TeamFile(Settings):
    """A Depone team."""

    version: Literal["1"] = "1"
    """The version of this format."""
    name: str | None = Field(None, min_length=1, max_length=100)
    """By default, the file's name."""
    description: str = ""
    sources: Texts = Field(default_factory=list)
    """The folders and files that the team reads, unless `--from` names others."""
    task: str = ""
    """The task, when none is given."""
    example: str = ""
    """A task to suggest to someone who is trying the team."""
    budget: Limits | None = None
    """The run's budget. Flags such as `--max-tokens` override it."""
    types: Annotated[dict[str, TypeSpec], PlainKeys] = Field(default_factory=dict)
    """Output types that have a name, so that several agents can share them."""
    agents: Annotated[dict[str, Role], PlainKeys] = Field(default_factory=dict)
    steps: Steps | None = None
    """They run in order, and the last one gives the team's output. A team of one agent needs none."""
