"""Models: one interface, and a wire for each provider's API."""

from typing import Unpack

from depone.core.messages import ToolCall, ToolSpec
from depone.models.base import ErrorKind, Model, ModelError, Reply, Request, StopReason
from depone.models.names import MODEL_CLASSES, build_model
from depone.models.settings import Settings
from depone.models.wires.anthropic import AnthropicModel
from depone.models.wires.bedrock import BedrockModel
from depone.models.wires.chat import ChatModel
from depone.models.wires.ollama import OllamaModel
from depone.models.wires.responses import ResponsesModel
from depone.models.wires.vertex import vertex_model


def _local_model(name: str, **settings: Unpack[Settings]) -> Model:
    from depone.models.local import LocalModel  # loaded on first use, to keep `import depone` quick

    return LocalModel(name, **settings)


MODEL_CLASSES.update(
    anthropic=AnthropicModel,
    chat=ChatModel,
    ollama=OllamaModel,
    responses=ResponsesModel,
    local=_local_model,
    bedrock=BedrockModel,
    vertex=vertex_model,
)

__all__ = [
    "AnthropicModel",
    "ChatModel",
    "ErrorKind",
    "Model",
    "ModelError",
    "OllamaModel",
    "Reply",
    "Request",
    "ResponsesModel",
    "Settings",
    "StopReason",
    "ToolCall",
    "ToolSpec",
    "build_model",
]
