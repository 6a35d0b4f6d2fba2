"""Claude on Amazon Bedrock: Anthropic's wire, with requests signed by botocore."""

import asyncio
import base64
import functools
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar
from urllib.parse import quote

from depone.core.errors import ConfigError, require
from depone.models.base import ModelError, Request
from depone.models.services import Address, address_of
from depone.models.wires import transport
from depone.models.wires.anthropic import AnthropicModel
from depone.models.wires.failures import ServerError

_SIGN_IN = "sign in with `aws sso login` or `aws configure`, or set AWS_BEARER_TOKEN_BEDROCK"


class BedrockModel(AnthropicModel):
    """A Claude model on Bedrock, such as `bedrock:global.anthropic.claude-sonnet-4-6`."""

    _default_service = "bedrock"
    _stream_formats: ClassVar[Mapping[str, Callable[[], transport.Splitter]]] = {
        "application/vnd.amazon.eventstream": lambda: _EventStream()
    }

    def check(self) -> None:
        if not re.search("claude|^arn:", self._id):
            raise ConfigError(f"{self.name}: bedrock: takes only Claude models. Reach others with chat:.")
        _ = self._region
        super().check()

    async def prepare(self, notify: Callable[[str], None]) -> None:
        if not await self._keys.get():
            try:
                await asyncio.to_thread(self._credentials)
            except ModelError as error:
                raise ConfigError(str(error)) from None

    def _fields(self, request: Request) -> Mapping[str, Any]:
        fields = {name: value for name, value in super()._fields(request).items() if name not in ("model", "stream")}
        return {**fields, "anthropic_version": "bedrock-2023-05-31"}

    def _endpoint(self, request: Request) -> str:
        action = "invoke-with-response-stream" if self._streams(request) else "invoke"
        return f"/model/{quote(self._id, safe=':')}/{action}"

    def _key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    async def _sign(self, url: str, body: bytes, key: str) -> tuple[dict[str, str], str]:
        headers, key = await super()._sign(url, body, key)
        if "authorization" in headers:
            return headers, key
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        credentials = await asyncio.to_thread(self._credentials)
        signed = AWSRequest("POST", url, headers, body)
        SigV4Auth(credentials, "bedrock", self._region).add_auth(signed)
        return dict(signed.headers.items()), credentials.token or ""

    def _advice(self, error: ServerError | None) -> str:
        if error and error.status in (401, 403):
            return f"{_SIGN_IN}, and check that the account may use this model in {self._region}"
        return super()._advice(error)

    def _credentials(self) -> Any:
        """Return current credentials. This blocks while botocore finds or renews them."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            if credentials := self._session.get_credentials():
                return credentials.get_frozen_credentials()
            problem = "none were found"
        except (BotoCoreError, ClientError) as error:
            problem = type(error).__name__  # its text may quote the output of a credential process
        raise ModelError("rejected", f"{self.name} has no AWS credentials ({problem}); {_SIGN_IN}.")

    @functools.cached_property
    def _session(self) -> Any:
        return require("botocore.session", "bedrock").get_session()

    @functools.cached_property
    def _region(self) -> str:
        session = self._session
        from botocore.exceptions import BotoCoreError

        try:
            region = os.environ.get("AWS_REGION", "").strip() or session.get_config_variable("region")
        except BotoCoreError as error:
            raise ConfigError(f"{self.name} cannot read the AWS configuration: {error}.") from None
        if not re.fullmatch(r"[a-z0-9-]+", region or ""):
            raise ConfigError(f"{self.name} needs a region: set AWS_REGION, for example to us-east-1.")
        return str(region)

    @functools.cached_property
    def _address(self) -> Address:
        default = f"https://bedrock-runtime.{self._region}.amazonaws.com"
        return address_of(self._prefix, self.name, self._settings.get("base_url"), default)


class _EventStream:
    """AWS's binary event stream, in which each frame holds one of Anthropic's events."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[str]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(chunk)
        try:
            return [_event_in(frame) for frame in self._buffer]
        except ParserError as error:
            raise ValueError("a damaged frame") from error


def _event_in(frame: Any) -> str:
    if frame.headers.get(":message-type") == "event":
        return base64.b64decode(json.loads(frame.payload)["bytes"]).decode()
    kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
    return json.dumps({"error": {"type": kind, "message": frame.payload.decode(errors="replace") or kind}})
