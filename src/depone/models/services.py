"""The service behind each prefix of a model string, and where it is reached."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from depone.core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Service:
    wire: str
    """The API that it speaks."""
    url: str | None
    url_variable: str
    key_variables: tuple[str, ...]
    needs_key: bool = True
    price_list: str | None = None
    """The provider id under which genai-prices lists its models."""


SERVICES = {
    "chat": Service("chat", None, "OPENAI_BASE_URL", ("OPENAI_API_KEY",), needs_key=False),
    "ollama": Service("ollama", "http://127.0.0.1:11434", "OLLAMA_HOST", ("OLLAMA_API_KEY",), needs_key=False),
    "gemini": Service(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        price_list="google",
    ),
    "openrouter": Service(
        "chat", "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", ("OPENROUTER_API_KEY",), price_list="openrouter"
    ),
    "openai": Service(
        "responses", "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",), price_list="openai"
    ),
    "anthropic": Service(
        "anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",), price_list="anthropic"
    ),
}


@dataclass(frozen=True, slots=True)
class Address:
    base: str
    """The base URL without its credentials and query, so safe to show."""
    host: str
    query: str = field(repr=False)
    basic_auth: str | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def url(self, path: str) -> str:
        return f"{self.base}{path}?{self.query}" if self.query else self.base + path

    @property
    def is_loopback(self) -> bool:
        return re.fullmatch(r"localhost|::1|127(\.\d+){3}", self.host) is not None


def address_of(prefix: str, model: str, base_url: str | None) -> Address:
    service = SERVICES[prefix]
    url = (base_url or os.environ.get(service.url_variable, "")).strip() or service.url
    if not url:
        raise ConfigError(
            f"{model} needs its server's address: set {service.url_variable}, for example to http://localhost:8000/v1."
        )
    try:
        parts = _as_ollama_reads(url) if prefix == "ollama" else urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid or not parts.hostname:
        # The value is not shown: where it is malformed, there is no telling which part is a password.
        source = "base_url" if base_url else service.url_variable
        raise ConfigError(f"{source} must be an http or https address, such as http://localhost:8000/v1.")

    path = re.sub(r"(/chat/completions|/responses|/messages)?/*$", "", parts.path, count=1)
    if prefix in ("ollama", "anthropic"):  # their own clients take the address without it, and others with it
        path = path.removesuffix("/v1")
    login, _, place = parts.netloc.rpartition("@")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    token = base64.b64encode(f"{user}:{password}".encode()).decode() if login else ""
    secrets = (token, password or user, *(value for name, value in parse_qsl(parts.query) if name != "api-version"))
    return Address(
        f"{parts.scheme}://{place}{path}", parts.hostname, parts.query, f"Basic {token}" if login else None, secrets
    )


def _as_ollama_reads(host: str) -> SplitResult:
    """OLLAMA_HOST is shared with the server, so it may lack a scheme or a port, or name every interface."""
    if "://" not in host:
        parts = urlsplit(f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}")
        host = parts._replace(netloc=parts.netloc if parts.port else f"{parts.netloc}:11434").geturl()
    return urlsplit(host.replace("//0.0.0.0", "//127.0.0.1").replace("//[::]", "//[::1]"))
