"""Taking a caller's own words out of what a source returned.

A search that answers "Nothing found for: the director took a bribe" must not make that sentence quotable.
"""

import re
from collections.abc import Iterator
from typing import Any

from depone.evidence.quotes import MIN_WORDS

_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
_LONG_RUN = 6
"""A source may shorten what it echoes, so a run of this many words counts as well as a whole argument."""


def without_echoes(text: str, arguments: Any) -> list[str]:
    """The pieces of the text that lie between repeats of its arguments, whatever their case and punctuation."""
    runs: dict[int, set[tuple[str, ...]]] = {}
    for argument in _strings(arguments):
        said = [word.casefold() for word in _WORD.findall(argument)]
        if (size := min(len(said), _LONG_RUN)) >= MIN_WORDS:
            runs.setdefault(size, set()).update(tuple(said[at : at + size]) for at in range(len(said) - size + 1))
    # Blanked in place, so that an echo inside JSON, with its line breaks escaped, has the same words.
    found = list(_WORD.finditer(re.sub(r"\\[nrt]", "  ", text))) if runs else []
    words = [match[0].casefold() for match in found]
    pieces, start = [], 0
    for at, match in enumerate(found):
        for size, known in runs.items():
            if tuple(words[at : at + size]) in known:
                pieces.append(text[start : match.start()])
                start = max(start, found[at + size - 1].end())
    return [piece for piece in [*pieces, text[start:]] if piece.strip()]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield re.sub(r"\\[nrt]", " ", value)
    elif isinstance(value, dict):
        for item in [*value, *value.values()]:
            yield from _strings(item)
    elif isinstance(value, list):
        yield " ".join(item for item in value if isinstance(item, str))
        for item in value:
            yield from _strings(item)
