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
    quirks: tuple[str, ...] = ()
    """What it is known to demand, so that no request has to be refused first."""


def _hosted(name: str, wire: str, url: str, *quirks: str) -> Service:
    """Describe a service whose variables and price list follow its name."""
    return Service(wire, url, f"{name.upper()}_BASE_URL", (f"{name.upper()}_API_KEY",), price_list=name, quirks=quirks)


SERVICES = {
    "chat": Service("chat", None, "OPENAI_BASE_URL", ("OPENAI_API_KEY",), needs_key=False),
    "ollama": Service(
        "ollama", "http://127.0.0.1:11434", "OLLAMA_HOST", ("OLLAMA_API_KEY",), needs_key=False, quirks=("no pdfs",)
    ),
    "lmstudio": Service(
        "chat",
        "http://127.0.0.1:1234/v1",
        "LMSTUDIO_BASE_URL",
        ("LMSTUDIO_API_KEY",),
        needs_key=False,
        quirks=("no pdfs",),
    ),
    "openai": _hosted("openai", "responses", "https://api.openai.com/v1"),
    "anthropic": _hosted("anthropic", "anthropic", "https://api.anthropic.com"),
    "gemini": Service(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        price_list="google",
        quirks=("signed calls",),
    ),
    "openrouter": _hosted("openrouter", "chat", "https://openrouter.ai/api/v1"),
    "groq": _hosted("groq", "chat", "https://api.groq.com/openai/v1", "no pdfs"),
    "deepseek": _hosted("deepseek", "chat", "https://api.deepseek.com", "reasoning on every turn", "no pdfs"),
    "mistral": _hosted("mistral", "chat", "https://api.mistral.ai/v1", "short ids", "alternates"),
    "azure": Service("responses", None, "AZURE_OPENAI_ENDPOINT", ("AZURE_OPENAI_API_KEY",), price_list="azure"),
    # These two sign in through their makers' libraries, and their addresses depend on the region.
    "bedrock": Service(
        "bedrock", None, "ANTHROPIC_BEDROCK_BASE_URL", ("AWS_BEARER_TOKEN_BEDROCK",), needs_key=False, price_list="aws"
    ),
    "vertex": Service(
        "vertex", None, "VERTEX_BASE_URL", ("VERTEX_ACCESS_TOKEN",), needs_key=False, price_list="google"
    ),
}


def service_at(prefix: str, host: str) -> str:
    """Return the prefix of the hosted service that a `chat:` model is pointed at, or else the model's own prefix."""
    if prefix == "chat":
        for name, service in SERVICES.items():
            if service.needs_key and service.url and urlsplit(service.url).hostname == host:
                return name
        if host.endswith((".openai.azure.com", ".cognitiveservices.azure.com")):
            return "azure"
    return prefix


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


def address_of(prefix: str, model: str, base_url: str | None, default: str | None = None) -> Address:
    service = SERVICES[prefix]
    url = (base_url or os.environ.get(service.url_variable, "")).strip() or service.url or default
    if not url:
        example = "https://NAME.openai.azure.com" if prefix == "azure" else "http://localhost:8000/v1"
        raise ConfigError(f"{model} needs its server's address: set {service.url_variable}, for example to {example}.")
    try:
        parts = _as_ollama_reads(url) if prefix == "ollama" else urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid or not parts.hostname:
        # The value is not shown: where it is malformed, there is no telling which part is a password.
        source = "base_url" if base_url else service.url_variable
        raise ConfigError(f"{source} must be an http or https address, such as http://localhost:8000/v1.")

    path = re.sub(r"(/chat/completions|/responses|/messages|/api/chat)?/*$", "", parts.path, count=1)
    if prefix in ("ollama", "anthropic", "vertex"):  # some clients take the address with it, and some without
        path = path.removesuffix("/v1")
    elif prefix == "lmstudio":
        path = path or "/v1"
    elif prefix == "azure" and not path.endswith("/v1"):
        # The portal shows a bare resource, or a deployment with a dated version. The v1 API needs neither.
        path = re.sub(r"/openai(/.*)?$", "", path) + "/openai/v1"
        parts = parts._replace(query=re.sub(r"(^|&)api-version=[^&]*", "", parts.query).lstrip("&"))
    login, _, place = parts.netloc.rpartition("@")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    token = base64.b64encode(f"{user}:{password}".encode()).decode() if login else ""
    secrets = (token, password or user, *(value for name, value in parse_qsl(parts.query) if name != "api-version"))
    return Address(
        f"{parts.scheme}://{place}{path}",
        parts.hostname or "",
        parts.query,
        f"Basic {token}" if login else None,
        secrets,
    )


def _as_ollama_reads(host: str) -> SplitResult:
    """OLLAMA_HOST is shared with the server, so it may lack a scheme or a port, or name every interface."""
    if "://" not in host:
        parts = urlsplit(f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}")
        host = parts._replace(netloc=parts.netloc if parts.port else f"{parts.netloc}:11434").geturl()
    return urlsplit(host.replace("//0.0.0.0", "//127.0.0.1").replace("//[::]", "//[::1]"))
