"""Tools: typed functions, with a declaration of what running one twice would do."""

from __future__ import annotations

import inspect
import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias, overload

from depone.core.claims import Evidence
from depone.core.encoding import Json, dumps
from depone.core.errors import ConfigError, require
from depone.core.messages import ToolSpec
from depone.runtime.definitions.schemas import explain, lean

Effect: TypeAlias = Literal["read", "idempotent", "write"]
DEFAULT_TIMEOUT = 120.0


@dataclass(frozen=True, slots=True)
class ToolResult:
    """Text for the model, and the passages in it that may be cited."""

    text: str
    evidence: Sequence[Evidence] = ()


class BaseContext:
    """Marks the parameter through which a tool gets its Context, which is defined beside Run."""


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model can call, with its schema and its declared effect. `tool` makes one."""

    name: str
    description: str
    parameters: Json
    function: Callable[..., Any] = field(repr=False)
    validate: Callable[[Json], dict[str, Any]] = field(repr=False)
    """Turns the model's arguments into the function's, or raises ValueError with the reason."""
    effect: Effect = "write"
    approval: bool = False
    timeout: float | None = DEFAULT_TIMEOUT
    source: bool = False
    """What it returns is evidence."""
    final: bool = False
    """Once it succeeds the agent is done, with no output. A hand-off is such a tool."""
    context: str | None = None
    """The parameter that takes a Context."""

    def __post_init__(self) -> None:
        if self.effect not in typing.get_args(Effect):
            raise ConfigError(f'Tool "{self.name}": effect must be "read", "idempotent" or "write".')
        object.__setattr__(self, "name", tool_name(self.name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function itself, outside any run."""
        return self.function(*args, **kwargs)

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @classmethod
    def from_schema(
        cls, name: str, description: str, parameters: Json, function: Callable[..., Any], **options: Any
    ) -> Tool:
        """A tool described by JSON Schema. Valid arguments reach the function unchanged, as keywords."""
        jsonschema = require("jsonschema", "mcp")
        # An empty registry, so that a `$ref` in someone else's schema is never fetched.
        no_fetching = require("referencing", "mcp").Registry()
        validator = jsonschema.validators.validator_for(parameters)(parameters, registry=no_fetching)

        def validate(arguments: Json) -> Json:
            if error := jsonschema.exceptions.best_match(validator.iter_errors(arguments)):
                raise ValueError(f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message}")
            return arguments

        return cls(name, description, parameters, function, validate, **options)


@dataclass(frozen=True, slots=True)
class Invocation:
    """A call that passed validation."""

    tool: Tool
    arguments: Json
    keywords: dict[str, Any]


def tool_name(name: str) -> str:
    """The name under the strictest provider's rule, so that one name serves on every wire."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


class Toolset(ABC):
    """Several tools that share something, such as a folder or a server."""

    def check(self) -> None:  # noqa: B027 - not every toolset can tell in advance
        """Raise ConfigError for what is known to be wrong, such as a missing folder. Called before the run starts."""

    @abstractmethod
    def open(self, notify: Callable[[str], None]) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Entered once in each run, when first needed, and left in the same task when the run ends."""


ToolLike: TypeAlias = Tool | Toolset | Callable[..., Any]


@overload
def tool(function: Callable[..., Any], /, **options: Any) -> Tool: ...
@overload
def tool(
    *,
    effect: Effect = "write",
    approval: bool = False,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    source: bool = False,
    final: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool from a typed function, sync or async. Its docstring is its description.

    `effect` says what a repeat would do. A `read` just runs again, an `idempotent` tool runs again under the
    same `Context.key`, and a `write` never runs again unless a person says so.
    """
    if function is None:
        return lambda function: _from_function(function, **options)
    return _from_function(function, **options)


def _is_context(annotation: Any) -> bool:
    return inspect.isclass(annotation) and not typing.get_origin(annotation) and issubclass(annotation, BaseContext)


def _from_function(
    function: Callable[..., Any], name: str | None = None, description: str | None = None, **options: Any
) -> Tool:
    from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model

    if not callable(function):
        raise ConfigError(f"A tool is a function, not {function!r}.")
    inner = getattr(function, "func", function)  # a functools.partial has neither name nor docstring
    name = name or str(getattr(inner, "__name__", type(inner).__name__))
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
    except (NameError, ValueError) as error:
        raise ConfigError(f'Tool "{name}": its signature cannot be read: {error}.') from error
    context = next((p.name for p in parameters if _is_context(p.annotation)), None)
    fields: dict[str, Any] = {}
    for p in parameters:
        if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
            raise ConfigError(f'Tool "{name}": a model can only pass named arguments, so "{p}" will not work.')
        if p.name != context:
            # Under an alias, so that a parameter may be called `schema` or `json`.
            annotation = Annotated[Any if p.annotation is p.empty else p.annotation, Field(alias=p.name)]  # type: ignore[valid-type]
            fields[f"p_{p.name}"] = (annotation, ... if p.default is p.empty else p.default)
    try:
        model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        schema = lean(model.model_json_schema())
    except PydanticUserError as error:
        raise ConfigError(
            f'Tool "{name}" has a parameter that JSON cannot carry. Pass such objects through `deps=` and Context.'
        ) from error

    def validate(arguments: Json) -> dict[str, Any]:
        try:
            return {key.removeprefix("p_"): value for key, value in model.model_validate_json(dumps(arguments))}
        except ValidationError as error:
            raise ValueError(explain(error)) from None

    return Tool(
        name, description or inspect.getdoc(inner) or "", schema, function, validate, context=context, **options
    )
