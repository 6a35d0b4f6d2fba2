"""Sources that are not files yet. Each is saved, so that a resume, a follow-up and the viewer find what was cited."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from depone.core.errors import ConfigError, ToolError
from depone.core.folders import data_folder

MAX_BYTES = 100_000_000
_SECONDS = 120.0
_NAME_CHARS = 80
_SIGNATURES = {b"%PDF-": ".pdf", b"<!doctype html": ".html", b"<html": ".html"}


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


async def save_url(url: str) -> Path:
    """Download an address that the user typed, and return the path of the copy."""
    from depone.tools.fetching import download  # It loads aiohttp.

    try:
        name, suffix, content = await download(url, MAX_BYTES, _SECONDS)
    except ToolError as error:
        raise ConfigError(str(error)) from error
    return _save(re.sub(r"[^\w.-]+", "-", name[:_NAME_CHARS] + suffix).lstrip(".-"), content)


def save_input(content: bytes) -> Path:
    """Save what came on standard input, as a PDF, a web page or else plain text."""
    if len(content) > MAX_BYTES:
        raise ConfigError(f"Standard input has more than {MAX_BYTES:,} bytes. Save it, and give --from FILE.")
    if not content.strip():
        raise ConfigError("--from - reads standard input, which is empty.")
    start = content[:100].lstrip().lower()
    suffix = next((suffix for mark, suffix in _SIGNATURES.items() if start.startswith(mark.lower())), ".txt")
    return _save(f"stdin{suffix}", content)


def _save(name: str, content: bytes) -> Path:
    path = data_folder() / "sources" / hashlib.sha256(content).hexdigest()[:16] / name
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
                partial.write(content)
            os.replace(partial.name, path)  # noqa: PTH105
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from error
    return path
