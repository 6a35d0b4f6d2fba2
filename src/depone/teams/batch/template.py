"""A task with `{column}` placeholders. It is only substitution: nothing is evaluated, and cells are never expanded."""

import re
from collections.abc import Mapping
from typing import Any

from depone.core.encoding import as_text
from depone.core.errors import ConfigError

_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


def columns_in(template: str) -> list[str]:
    names = [token[1].strip() for token in _TOKEN.finditer(template) if token[1] is not None]
    if not names:
        raise ConfigError(
            'The task names no column, so every row would get the same one. Name columns in braces: "Describe {name}".'
        )
    for name in names:
        if not name or name.startswith('"'):
            raise ConfigError(
                f'"{{{name}}}" in the task is not a column. For a brace that is text, write {{{{ or }}}}.'
            )
    return list(dict.fromkeys(names))


def fill(template: str, values: Mapping[str, Any]) -> str:
    """`values` has each of `columns_in(template)`."""

    def replace(token: re.Match[str]) -> str:
        if token[1] is None:
            return token[0][0]
        value = values[token[1].strip()]
        return "" if value is None else as_text(value).strip()

    return _TOKEN.sub(replace, template)
