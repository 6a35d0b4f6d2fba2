"""The user's own folders, where each system puts them."""

import os
import sys
from pathlib import Path


def data_folder() -> Path:
    return _folder("XDG_DATA_HOME", ".local/share", "Library/Application Support")


def cache_folder() -> Path:
    return _folder("XDG_CACHE_HOME", ".cache", "Library/Caches")


def _folder(variable: str, on_unix: str, on_macos: str) -> Path:
    chosen = os.environ.get(variable) or (os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None)
    return Path(chosen or Path.home() / (on_macos if sys.platform == "darwin" else on_unix)) / "depone"
