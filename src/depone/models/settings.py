"""What may be set on a model. Team files supply these too, so each is checked."""

import json
import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from depone.core.errors import ConfigError, suggest
from depone.models.base import Model

Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Settings(TypedDict, total=False):
    """The keywords of `build_model` and of the model classes. None leaves a setting at its default."""

    base_url: str | None
    api_key: str | Callable[[], str | Awaitable[str]] | None
    """A function is called for each request, so a token can be renewed."""
    api_key_env: str | None
    """The variable that holds the key, in place of the service's usual one."""
    temperature: float | None
    reasoning_effort: Effort | None
    max_tokens: int | None
    context_window: int | None
    vision: bool | None
    """Whether the model sees images. By default it is taken to, until its server says otherwise."""
    extra_body: Mapping[str, Any] | None
    """Extra fields for each request's body, which override Depone's own."""
    headers: Mapping[str, str] | None
    price: Sequence[float] | None
    """US dollars for a million tokens: input, output and, optionally, cache reads and cache writes."""
    fallback: str | Model | None
    timeout: float | None
    """The seconds for which a server may stay silent."""


def check_settings(model: str, settings: Mapping[str, Any]) -> None:
    """Raise ConfigError for a bad setting. Values are never shown, since a key may be among them."""
    for name, value in settings.items():
        if name not in _RULES:
            hint = suggest(name, _RULES) or f" The settings are {', '.join(_RULES)}."
            raise ConfigError(f'{model} has no setting "{name}".{hint}')
        is_valid, expected = _RULES[name]
        if value is not None and not is_valid(value):
            raise ConfigError(f"{model}: {name} must be {expected}.")


def is_price(value: Any) -> bool:
    return isinstance(value, list | tuple) and 2 <= len(value) <= 4 and all(map(_is_amount, value))


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _is_count(value: Any) -> bool:
    return _is_amount(value) and isinstance(value, int) and value > 0


def _is_headers(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        re.fullmatch(r"[A-Za-z0-9_.-]+", str(name)) and isinstance(text, str) and text.isprintable()
        for name, text in value.items()
    )


def _is_body(value: Any) -> bool:
    try:
        json.dumps(dict(value.items()), allow_nan=False)
    except (AttributeError, TypeError, ValueError):
        return False
    return not _OURS & value.keys()


_OURS = {"messages", "input", "tools", "stream", "max_tokens", "max_completion_tokens", "max_output_tokens"}
_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "base_url": (lambda value: isinstance(value, str), "an address"),
    "api_key": (lambda value: isinstance(value, str) or callable(value), "text, or a function that returns it"),
    "api_key_env": (
        lambda value: isinstance(value, str) and re.fullmatch(r"[A-Z_][A-Z0-9_]*", value),
        "the name of an environment variable, in capitals",
    ),
    "temperature": (_is_amount, "a number, 0 or more"),
    "reasoning_effort": (lambda value: value in get_args(Effort), f"one of {', '.join(get_args(Effort))}"),
    "max_tokens": (_is_count, "a whole number, 1 or more"),
    "context_window": (_is_count, "a whole number, 1 or more"),
    "vision": (lambda value: isinstance(value, bool), "true or false"),
    "extra_body": (_is_body, "a mapping of JSON values that leaves the messages, tools, stream and output cap alone"),
    "headers": (_is_headers, "a mapping from header names to one line of text each"),
    "price": (is_price, "the dollars for a million input and a million output tokens, such as [0.5, 1.5]"),
    "fallback": (lambda value: isinstance(value, str | Model), "a model string or a model"),
    "timeout": (lambda value: _is_amount(value) and value > 0, "a number of seconds"),
}
