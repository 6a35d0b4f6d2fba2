"""Load the Python that a team file names: tools, checks, types and teams."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from depone import ConfigError, Tool, tool
from depone.core.errors import suggest
from depone.runtime.definitions import signatures
from depone.runtime.definitions.loading import load_module
from depone.runtime.definitions.schemas import adapter_for, explain
from depone.teams.document import Place

SOURCES = "sources"
"""A parameter of this name is given the team's sources."""

REFERENCE = r"^(.+\.py|[A-Za-z_][\w.]*):[A-Za-z_]\w*$"


def is_reference(text: str) -> bool:
    return re.fullmatch(REFERENCE, text) is not None


def find(reference: str, place: Place) -> Any:
    """Import the object that `file.py:name` or `package.module:name` refers to. This runs the file."""
    if not is_reference(reference):
        raise place.error(f'"{reference}" should name something in a Python file, as in "tools.py:my_function".')
    where, _, name = reference.rpartition(":")
    try:
        module = load_module(str(place.path(where)) if where.endswith(".py") else where)
    except ConfigError as error:
        raise place.error(str(error)) from error
    if not hasattr(module, name):
        raise place.error(f'{where} does not define "{name}".{suggest(name, vars(module))}')
    return getattr(module, name)


def as_tool(found: Any, fixed: Mapping[str, Any], sources: Sequence[Path], place: Place) -> Tool:
    """Make a tool whose fixed arguments the model can neither see nor change."""
    function = found.function if isinstance(found, Tool) else found
    bound = bind(function, fixed, sources, place)
    if isinstance(found, Tool) and bound is function:
        return found
    try:
        made: Tool = tool(bound)
    except ConfigError as error:
        raise place.error(str(error)) from error
    if isinstance(found, Tool):
        return dataclasses.replace(found, function=bound, parameters=made.parameters, validate=made.validate)
    return made


def bind(function: Any, fixed: Mapping[str, Any], sources: Sequence[Path], place: Place) -> Callable[..., Any]:
    """Validate the arguments that the team file gives, and return the function with them filled in."""
    if not callable(function):
        raise place.error(f"this should name a function, not a {type(function).__name__}.")
    name = _name(function)
    try:
        parameters = signatures.open_signature(function).parameters
        hints = {key: signatures.evaluate(function, parameters[key].annotation) for key in fixed if key in parameters}
    except (NameError, TypeError, ValueError) as error:
        raise place.error(f"the signature of {name} cannot be read: {error}.") from error
    values: dict[str, Any] = {SOURCES: list(sources)} if SOURCES in parameters else {}
    for key, written in fixed.items():
        if key not in parameters:
            raise (place / key).error(f'{name} has no parameter "{key}".{suggest(key, parameters)}')
        values[key] = _argument(written, parameters[key].replace(annotation=hints[key]), place / key)
    return with_values(function, values)


def with_values(function: Callable[..., Any], values: Mapping[str, Any]) -> Callable[..., Any]:
    if not values:
        return function
    bound = functools.partial(function, **values)
    vars(bound).update(__name__=_name(function), __signature__=signatures.open_signature(bound))
    return bound


def _name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _argument(written: Any, parameter: inspect.Parameter, place: Place) -> Any:
    if parameter.annotation in (parameter.empty, Any):
        return place.as_json(written)
    try:
        value = adapter_for(parameter.annotation).validate_python(written)
    except ValidationError as error:
        raise place.error(f"{parameter.name}: {explain(error).removeprefix('value: ')}.") from None
    except ConfigError as error:
        raise place.error(str(error)) from None
    return place.path(str(value)) if isinstance(value, Path) else value


def as_check(found: Any, fixed: Mapping[str, Any], sources: Sequence[Path], place: Place) -> Callable[..., Any]:
    """Bind a check's fixed arguments, leaving only the value that it checks."""
    check = bind(found, fixed, sources, place)
    require_arguments(check, 1, (), place)
    return check


def require_arguments(function: Callable[..., Any], count: int, names: Iterable[str], place: Place) -> None:
    """Raise now if calling the function with these arguments would be a TypeError during a run."""
    signature = signatures.open_signature(function)
    name = _name(function)
    for key in names:
        if key not in signature.parameters:
            raise (place / key).error(f'{name} has no parameter "{key}".{suggest(key, signature.parameters)}')
    injected = [context] if (context := signatures.context_parameter(function)) else []
    try:
        signature.bind(*[None] * count, **dict.fromkeys([*names, *injected]))
    except TypeError as error:
        raise place.error(f"{name} cannot be called: {error}.") from None
