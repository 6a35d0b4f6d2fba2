"""Where a model's key comes from."""

import asyncio
import inspect
import os
from dataclasses import dataclass, field

from depone.core.errors import ConfigError
from depone.models.base import ModelError
from depone.models.services import Service
from depone.models.settings import Settings


@dataclass(frozen=True, slots=True)
class KeySource:
    model: str
    service: Service
    settings: Settings = field(repr=False)
    has_other_login: bool
    """The address or a header carries credentials, so a key may be left out."""

    @property
    def label(self) -> str:
        """What the user should check when the key is refused."""
        return "api_key" if self.settings.get("api_key") or not self._variables else self._variables[0]

    @property
    def is_given(self) -> bool:
        return callable(self.settings.get("api_key")) or self.has_other_login or bool(self._fixed())

    def check(self) -> None:
        if not callable(self.settings.get("api_key")):
            self._fixed()

    async def get(self) -> str:
        """Return the key, or an empty string if none is needed."""
        if not callable(function := self.settings.get("api_key")):
            return self._fixed()
        try:
            key = await asyncio.to_thread(function)
            return _clean(await key if inspect.isawaitable(key) else key, "What it returned")
        except Exception as error:
            # Its own message may quote a secret that we have never seen, and so cannot hide.
            said = str(error) if isinstance(error, ConfigError) else f"It raised {type(error).__name__}."
            raise ModelError("rejected", f"The api_key function of {self.model} gave no key. {said}") from error

    def _fixed(self) -> str:
        if key := self.settings.get("api_key"):
            return _clean(key, "api_key")
        for variable in self._variables:
            if key := os.environ.get(variable, "").strip():
                return _clean(key, variable)
        if self.settings.get("api_key_env") or (self.service.needs_key and not self.has_other_login):
            raise ConfigError(f"{self.model} needs a key: set {self.label}.")
        return ""

    @property
    def _variables(self) -> tuple[str, ...]:
        if named := self.settings.get("api_key_env"):
            return (named,)
        # OPENAI_API_KEY belongs to the server at OPENAI_BASE_URL, not to any that a `chat:` model is pointed at.
        return () if self.settings.get("base_url") and not self.service.needs_key else self.service.key_variables


def _clean(key: object, source: str) -> str:
    if not isinstance(key, str) or not (key.strip().isascii() and key.strip().isprintable()):
        raise ConfigError(f"{source} is not a key: a key is one line of ASCII text.")
    return key.strip()
