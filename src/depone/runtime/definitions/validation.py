"""Validate the arguments that a model writes for a tool, against type hints or a JSON Schema."""

import contextlib
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, TypeAlias

from depone.core.encoding import Json, dumps
from depone.core.errors import ConfigError, require
from depone.runtime.definitions.schemas import explain, lean
from depone.runtime.definitions.signatures import Function, evaluate

Validate: TypeAlias = Callable[[Json], dict[str, Any]]


def from_hints(name: str, function: Function, parameters: Sequence[inspect.Parameter]) -> tuple[Json, Validate]:
    """Return the JSON Schema of these parameters, and the function that turns a model's arguments into theirs."""
    from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model

    # Each field goes by an alias, so that a parameter may be called `schema` or `json`.
    fields: Json = {f"p_{parameter.name}": _field(name, function, parameter) for parameter in parameters}
    try:
        model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        schema = lean(model.model_json_schema())
    except PydanticUserError as error:
        raise ConfigError(
            f'Tool "{name}" has a parameter that JSON cannot carry. '
            "Bind such objects with functools.partial, or pass them through `deps=` and Context."
        ) from error

    def validate(arguments: Json) -> dict[str, Any]:
        try:
            return {key.removeprefix("p_"): value for key, value in model.model_validate_json(dumps(arguments))}
        except ValidationError as error:
            raise ValueError(explain(error)) from None

    return schema, validate


def _field(name: str, function: Function, parameter: inspect.Parameter) -> tuple[Any, Any]:
    from pydantic import Field

    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ConfigError(f'Tool "{name}": a model can only pass named arguments, so "{parameter}" will not work.')
    try:
        hint = evaluate(function, parameter.annotation)
    except (NameError, SyntaxError, TypeError) as error:
        raise ConfigError(f'Tool "{name}": the type of "{parameter.name}" cannot be read: {error}.') from error
    described: Json = {"description": text} if (text := " ".join(_descriptions(hint))) else {}
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hint, Field(alias=parameter.name, **described)], default


def _descriptions(hint: Any) -> Iterator[str]:
    """Yield the text in `Annotated[T, "text"]`, also where that is optional or the item of a list."""
    if typing.get_origin(hint) is Annotated:
        notes = (getattr(note, "documentation", note) for note in hint.__metadata__)
        yield from (note for note in notes if isinstance(note, str))
    else:
        for argument in typing.get_args(hint):
            yield from _descriptions(argument)


def from_schema(schema: Json) -> Validate:
    """Return a function that checks arguments against a JSON Schema, as far as the schema can be understood.

    The schema is often another program's, which checks the arguments again. So a fault in it never refuses a call.
    """
    jsonschema = require("jsonschema", "mcp")

    def pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Iterator[Exception]:
        if isinstance(instance, str) and not _may_match(pattern, instance):
            yield jsonschema.ValidationError(f"{instance!r} does not match {pattern!r}")

    dialect = jsonschema.validators.extend(jsonschema.validators.validator_for(schema), {"pattern": pattern})
    # An empty registry, so that a `$ref` in someone else's schema is never fetched.
    validator = dialect(schema, registry=require("referencing", "mcp").Registry())

    def validate(arguments: Json) -> Json:
        errors: list[Exception] = []
        with contextlib.suppress(Exception):  # such as an unknown type, or a `$ref` that leads nowhere
            errors.extend(validator.iter_errors(arguments))
        if error := jsonschema.exceptions.best_match(errors):
            raise ValueError(f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message}")
        return arguments

    return validate


def _may_match(pattern: str, text: str) -> bool:
    """JSON Schema's patterns are JavaScript's. Python lacks its Unicode classes, which RE2 has."""
    import re2

    options = re2.Options()
    options.log_errors = False
    with contextlib.suppress(re.error):
        return re.search(pattern, text) is not None
    with contextlib.suppress(re2.error):
        return re2.search(pattern, text, options) is not None
    return True
