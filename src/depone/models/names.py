"""Model strings, and the model objects that they stand for."""

import difflib
import re
from typing import Unpack

from depone.core.errors import ConfigError
from depone.models.anthropic import AnthropicModel
from depone.models.base import Model
from depone.models.chat import ChatModel
from depone.models.ollama import OllamaModel
from depone.models.responses import ResponsesModel
from depone.models.settings import Settings
from depone.models.wire import WireModel

_WIRES: dict[str, type[WireModel]] = {
    "chat": ChatModel,
    "ollama": OllamaModel,
    "gemini": ChatModel,
    "openrouter": ChatModel,
    "openai": ResponsesModel,
    "anthropic": AnthropicModel,
}
_MAKERS = {r"gpt-(?!oss)|o\d": "openai", "claude": "anthropic", "gemini": "gemini", r".*\.gguf$": "local"}
_OTHER_NAMES = {"google": "gemini", "claude": "anthropic", "vllm": "chat", "azure": "chat", "litellm": "chat"}


def resolve(model: str | Model) -> Model:
    """Does no I/O. Raises ConfigError for an unknown string."""
    return model if isinstance(model, Model) else build_model(model)


def build_model(name: str, /, **settings: Unpack[Settings]) -> Model:
    """The model that a string names, with settings of its own. Does no I/O."""
    if not isinstance(name, str):
        raise ConfigError(f'A model is a string, such as "ollama:qwen3", or a Model, not a {type(name).__name__}.')
    name = name.strip()
    prefix, colon, _ = name.partition(":")
    if prefix == "local":
        from depone.models.local import LocalModel

        return LocalModel(name, **settings)
    if colon and prefix in _WIRES:
        return _WIRES[prefix](name, **settings)
    forms = ", ".join(f"{prefix}:NAME" for prefix in _WIRES)
    hint = f'Did you mean "{guess}"?' if (guess := _guess(name)) else f"Use {forms} or local."
    raise ConfigError(f'Unknown model "{name}". {hint}')


def _guess(name: str) -> str | None:
    first, separator, rest = re.split(r"([:/]|$)", name, maxsplit=1)
    if separator and first.lower() in _OTHER_NAMES:
        return f"{_OTHER_NAMES[first.lower()]}:{rest}"
    for prefix in difflib.get_close_matches(first.lower(), [*_WIRES, "local"], n=1, cutoff=0.8):
        return "local" if prefix == "local" and not rest else f"{prefix}:{rest or 'NAME'}"
    return next((f"{prefix}:{name}" for pattern, prefix in _MAKERS.items() if re.match(pattern, name)), None)
