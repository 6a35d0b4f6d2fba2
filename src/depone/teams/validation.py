"""Validate a section of a team file against its model, with errors that read as sentences."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from depone.core.errors import suggest
from depone.teams.document import Place

_EXPECTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


class Section(BaseModel):
    """A mapping with known keys. A key that is left blank counts as left out."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [about.alias or name for name, about in cls.model_fields.items()]
        for key in data:
            if key not in known:
                hint = suggest(key.lower(), known) or f" The keys here are: {', '.join(known) or 'none'}."
                raise problem(f'unknown key "{key}".{hint}', key)
        return {key: value for key, value in data.items() if value is not None}


S = TypeVar("S", bound=Section)


def problem(sentence: str, key: str | None = None) -> PydanticCustomError:
    """Make an error for a validator to raise. `key` is the part of the value that is at fault."""
    return PydanticCustomError("sentence", "{sentence}", {"key": key, "sentence": sentence})


def validated(section: type[S], data: Any, place: Place) -> S:
    try:
        return section.model_validate(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
    for key in first["loc"]:
        place = place / key
    if first["type"] == "sentence":
        key = first["ctx"]["key"]
        raise (place if key is None else place / key).error(first["ctx"]["sentence"])
    raise place.error(_describe(first, place.written))


def _describe(error: ErrorDetails, written: Any) -> str:
    """Describe an error using the value as written, because the filled-in value could be a secret."""
    key = next((f'"{key}"' for key in reversed(error["loc"]) if isinstance(key, str)), "this")
    key = f"each item of {key}" if error["loc"] and isinstance(error["loc"][-1], int) else key
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["type"] in ("too_short", "string_too_short"):
        return f"{key} is empty."
    found = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(written)) or f'"{written[:60]}"'
    if expected := _EXPECTED.get(error["type"]):
        hint = ' Put quotes around text that holds ": " or starts with a brace.'
        return f"{key} takes {expected}, not {found}.{hint * (expected == 'text' and isinstance(written, dict))}"
    return f"{key} {error['msg'].removeprefix('Input ')}, not {found}."
