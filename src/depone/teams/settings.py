"""A team's settings, and the substitution of `${NAME}` by a setting or an environment variable."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from depone import ConfigError
from depone.core.errors import suggest
from depone.teams import references
from depone.teams.document import MAX_CHARS, Key, Place, expand_user, validated
from depone.teams.spec import Setting, Settings

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")


def declared(root: Place) -> dict[str, Setting]:
    section = Variables({}).fill(root / "settings", ("settings",))
    return validated(Settings, {"settings": section}, root).settings


def with_absolute_paths(root: Place, given: Mapping[str, str], absolute: Callable[[str], Path]) -> dict[str, str]:
    paths = {name for name, setting in declared(root).items() if setting.path}
    return {name: str(absolute(value)) if value and name in paths else value for name, value in given.items()}


def values(root: Place, given: Mapping[str, str]) -> dict[str, str]:
    """Return the value of every setting, with paths made absolute."""
    known = declared(root)
    for name in given:
        if name not in known:
            hint = suggest(name, known) or (f" It has: {', '.join(known)}." if known else " It has none.")
            raise ConfigError(f'The team has no setting "{name}".{hint}')
    chosen: dict[str, str] = {}
    for name, setting in known.items():
        place, value = root / "settings" / name, given.get(name, setting.default)
        if value is None:
            raise place.error(f'the setting "{name}" has no default. Give it with --set {name}=VALUE.')
        if value not in setting.choices:
            value = {choice.casefold(): choice for choice in setting.choices}.get(value.casefold(), value)
        if setting.choices and value not in setting.choices:
            problem = f'{name} is one of {", ".join(setting.choices)}, not "{value}".{suggest(value, setting.choices)}'
            raise ConfigError(problem) if name in given else place.error(problem)
        if setting.path and value:
            value = str(expand_user(value).absolute() if name in given else place.path(value))
        chosen[name] = value
    return chosen


class Variables:
    """Fills in every `${NAME}` of one file."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self._added = 0

    def fill(self, place: Place, keys: tuple[Key, ...] = ()) -> Any:
        written = place.written
        if isinstance(written, dict):
            return {key: self.fill(place / key, (*keys, key)) for key in written}
        if isinstance(written, list):
            return [self.fill(place / index, (*keys, index)) for index in range(len(written))]
        if written is None:
            return None
        # Braces in a variable's value stay literal, even in a template.
        is_template = keys[0] == "steps" and (keys[-1] == "task" or keys[-2:-1] == ("with",))
        protect = references.literal if is_template else str
        return _VARIABLE.sub(lambda found: protect(self._value(found, place)), written)

    def _value(self, found: re.Match[str], place: Place) -> str:
        is_escaped, name, fallback = found.groups()
        if is_escaped:
            return found[0][1:]
        value = self._settings.get(name, os.environ.get(name))
        value = value if value or fallback is None else fallback
        if value is None:
            hint = suggest(name, self._settings) or f" Set it, or give a default: ${{{name}:-default}}."
            raise place.error(f'"{name}" is neither a setting nor an environment variable.{hint}')
        self._added += len(value)
        if self._added > MAX_CHARS:
            raise place.error(f"with its variables filled in, the file has over {MAX_CHARS:,} characters.")
        return value
