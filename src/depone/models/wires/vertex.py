"""Claude and Gemini on Google Cloud's Vertex AI, with access tokens from google-auth."""

import asyncio
import functools
import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, Unpack
from urllib.parse import quote

from depone.core.errors import ConfigError, require
from depone.models.base import Model, ModelError, Request
from depone.models.services import Address, address_of
from depone.models.settings import Settings
from depone.models.wires.anthropic import AnthropicModel
from depone.models.wires.chat import ChatModel
from depone.models.wires.failures import ServerError
from depone.models.wires.wire import WireModel

_SIGN_IN = "sign in with `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def vertex_model(name: str, **settings: Unpack[Settings]) -> Model:
    """Build a `vertex:` model. Claude speaks Anthropic's wire there, and the others Chat Completions."""
    return (VertexClaude if "claude" in name else VertexChat)(name, **settings)


class _Vertex(WireModel):
    _default_service = "vertex"
    _login: tuple[Any, str | None] | None = None
    """The application default credentials, and their project."""
    _lock = threading.Lock()

    def check(self) -> None:
        super().check()
        if self._keys.is_given:
            self._parent()
        else:
            require("google.auth.transport.requests", "vertex")

    async def prepare(self, notify: Callable[[str], None]) -> None:
        try:
            await self._key()
        except ModelError as error:
            raise ConfigError(str(error)) from None
        self._parent()

    async def _key(self) -> str:
        if self._keys.is_given:
            return await super()._key()
        if self._login and self._login[0].valid:
            return str(self._login[0].token)
        return await asyncio.to_thread(self._fresh_token)

    def _fresh_token(self) -> str:
        auth = require("google.auth", "vertex")
        try:
            with self._lock:
                self._login = self._login or auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
                if not (credentials := self._login[0]).valid:
                    with require("requests", "vertex").Session() as session:
                        credentials.refresh(require("google.auth.transport.requests", "vertex").Request(session))
        except auth.exceptions.GoogleAuthError as error:
            # Only its class is shown, because its text may quote the token server's whole reply.
            message = f"{self.name} has no Google Cloud credentials ({type(error).__name__}); {_SIGN_IN}."
            raise ModelError("unreachable" if error.retryable else "rejected", message) from None
        return str(credentials.token)

    def _key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def _advice(self, error: ServerError | None) -> str:
        if error and error.status in (401, 403):
            return f"{_SIGN_IN}, and check that the project has Vertex AI and this model enabled"
        if error and error.status == 404:
            return f"check the model's name, and that it is offered in {self._location} (GOOGLE_CLOUD_LOCATION)"
        return super()._advice(error)

    def _parent(self) -> str:
        project = _variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
        if not project and self._login:
            project = self._login[1] or self._login[0].quota_project_id
        if not project:
            raise ConfigError(f"{self.name} needs a project: set GOOGLE_CLOUD_PROJECT.")
        return f"/v1/projects/{quote(project, safe=':')}/locations/{self._location}"

    @functools.cached_property
    def _location(self) -> str:
        location = _variable("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
        if not re.fullmatch(r"[a-z0-9-]+", location):
            raise ConfigError("GOOGLE_CLOUD_LOCATION must be a location, such as global or us-east5.")
        return location

    @functools.cached_property
    def _address(self) -> Address:
        host = _HOSTS.get(self._location, f"{self._location}-aiplatform")
        return address_of(self._prefix, self.name, self._settings.get("base_url"), f"https://{host}.googleapis.com")


class VertexClaude(_Vertex, AnthropicModel):
    """A Claude model on Vertex AI, such as `vertex:claude-sonnet-4-6`."""

    def _fields(self, request: Request) -> Mapping[str, Any]:
        fields = {name: value for name, value in super()._fields(request).items() if name != "model"}
        return {**fields, "anthropic_version": "vertex-2023-10-16"}

    def _endpoint(self, request: Request) -> str:
        action = "streamRawPredict" if self._streams(request) else "rawPredict"
        return f"{self._parent()}/publishers/anthropic/models/{quote(self._id, safe='@')}:{action}"


class VertexChat(_Vertex, ChatModel):
    """A Gemini model on Vertex AI, such as `vertex:gemini-2.5-pro`, or another under its publisher's name."""

    def _fields(self, request: Request) -> Mapping[str, Any]:
        name = self._id.removeprefix("models/")
        return {**super()._fields(request), "model": name if "/" in name else f"google/{name}"}

    def _endpoint(self, request: Request) -> str:
        return f"{self._parent()}/endpoints/openapi/chat/completions"


def _variable(*names: str) -> str:
    return next((value for name in names if (value := os.environ.get(name, "").strip())), "")
