"""Ollama: Chat Completions, from a server that cuts a long prompt short without saying so."""

import json
from collections.abc import Callable
from typing import Any

from depone.core.encoding import Json
from depone.core.tokens import estimate_tokens
from depone.models.base import ModelError, Reply, Request
from depone.models.wires import transport
from depone.models.wires.chat import ChatModel
from depone.models.wires.reading import count_in

_USUAL_WINDOW = 4096
_SMALLEST_CUT = 1_000
"""Ollama cuts a prompt to half of its window at the least. A lower count is some other server's."""
_WIDEN = "For more, start Ollama with OLLAMA_CONTEXT_LENGTH=32768."


class OllamaModel(ChatModel):
    """A model served by Ollama, such as `ollama:qwen3`. The keywords are `Settings`."""

    _default_service = "ollama"
    _path = "/v1/chat/completions"

    async def prepare(self, notify: Callable[[str], None]) -> None:
        """The window is the server's choice, not the model's, and it is known only once the model is loaded."""
        if self._settings.get("context_window") or (loaded := await self._native("/api/ps")) is None:
            return
        if not self._window_in(loaded):
            await self._native("/api/generate", {"model": self._id, "stream": False})
            loaded = await self._native("/api/ps")
        self.context_window = self._window_in(loaded)
        if self.context_window and self.context_window <= _USUAL_WINDOW:
            notify(f"{self.name} has a context of only {self.context_window:,} tokens. {_WIDEN}")

    async def complete(self, request: Request) -> Reply:
        reply = await super().complete(request)
        read = reply.usage.input_tokens if reply.usage else 0
        if read >= _SMALLEST_CUT:
            text = " ".join([request.system, *(message.content for message in request.messages)])
            window = self.context_window or _USUAL_WINDOW
            # A word is at least one token, so a count below the words is no count of the whole prompt.
            if estimate_tokens(text) > window and (read < len(text.split()) or read in (window - 1, window)):
                message = f"{self.name} read only {read:,} tokens of a longer prompt. {_WIDEN}"
                raise ModelError("context", message, usage=reply.usage)
        return reply

    def _advice(self, status: int | None) -> str:
        if status is None:
            return "start it with `ollama serve`, or set OLLAMA_HOST to where it runs"
        return f"get the model with `ollama pull {self._id}`" if status == 404 else super()._advice(status)

    def _window_in(self, loaded: Json | None) -> int | None:
        names = (self._id.lower(), f"{self._id.lower()}:latest")
        for model in (loaded or {}).get("models") or ():
            if isinstance(model, dict) and str(model.get("name")).lower() in names:
                return count_in(model, "context_length") or None
        return None

    async def _native(self, path: str, body: Json | None = None) -> Json | None:
        """None on any failure: the first model call meets the same one, and reports it."""
        import aiohttp

        session = (await transport.client()).session
        try:
            options: Any = {"json": body, "headers": self._headers(await self._keys.get()), **self._route.options}
            async with session.request("POST" if body else "GET", self._address.url(path), **options) as response:
                document = json.loads(await transport.read(response))
        except (aiohttp.ClientError, OSError, ValueError, ModelError, transport.ReplyTooLargeError):
            return None
        return document if isinstance(document, dict) and isinstance(document.get("models"), list) else None
