"""The embedded model: llama.cpp on this machine, with nothing to set up."""

from depone.models.local.model import LocalModel

__all__ = ["LocalModel"]
