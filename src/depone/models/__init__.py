"""Models: one interface, and a wire for each provider."""

from depone.models.base import Model, ModelError, Reply, Request

__all__ = ["Model", "ModelError", "Reply", "Request"]
