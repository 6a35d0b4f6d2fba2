"""Model strings, and the model objects that they stand for."""

from depone.core.errors import ConfigError
from depone.models.base import Model


def resolve(model: str | Model) -> Model:
    """Does no I/O. Raises ConfigError for an unknown string."""
    if isinstance(model, Model):
        return model
    raise ConfigError(f'Unknown model "{model}".')
