"""Models: one interface, and a wire for each provider."""

from depone.models.anthropic import AnthropicModel
from depone.models.base import Model, ModelError, Reply, Request
from depone.models.chat import ChatModel
from depone.models.names import build_model
from depone.models.ollama import OllamaModel
from depone.models.responses import ResponsesModel
from depone.models.settings import Settings

__all__ = [
    "AnthropicModel",
    "ChatModel",
    "Model",
    "ModelError",
    "OllamaModel",
    "Reply",
    "Request",
    "ResponsesModel",
    "Settings",
    "build_model",
]
