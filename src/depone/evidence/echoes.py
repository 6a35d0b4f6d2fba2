"""Taking a caller's own words out of what a source returned.

A search that answers "Nothing found for: the director took a bribe" must not make that sentence quotable.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from depone.evidence.quotes import MIN_WORDS

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\[nrt]")
_WORD_OR_ESCAPE = re.compile(rf"{_ESCAPE.pattern}|({_WORD.pattern})")
_BETWEEN_WORDS = re.compile(rf"[\W_{_UNSPACED}]")
_LONG_RUN = 6
"""A source may shorten what it echoes, so a run of this many words counts as well as a whole argument."""
_CHUNK = 32_000


def without_echoes(text: str, arguments: Any) -> list[str]:
    """Return the pieces of the text that lie between repeats of its arguments, whatever their case and punctuation."""
    runs: dict[int, set[tuple[str, ...]]] = {}
    for argument in _strings(arguments):
        said = [word.casefold() for word in _WORD.findall(argument)]
        if (size := min(len(said), _LONG_RUN)) >= MIN_WORDS:
            runs.setdefault(size, set()).update(tuple(said[at : at + size]) for at in range(len(said) - size + 1))
    pieces, start = [], 0
    for first, last in _echoes(text, runs) if runs else ():
        pieces.append(text[start:first])
        start = max(start, last)
    return [piece for piece in [*pieces, text[start:]] if piece and not piece.isspace()]


def _echoes(text: str, runs: dict[int, set[tuple[str, ...]]]) -> Iterator[tuple[int, int]]:
    """Yield the span of each echo. The text is read a chunk at a time, and most chunks need not be split into words."""
    every_run = list(itertools.chain.from_iterable(runs.values()))
    vocabulary = {word for run in every_run for word in run}
    for start, end, reach in _chunks(text):
        # Blanked in place, so that an echo inside JSON, with its line breaks escaped, has the same words.
        chunk = _ESCAPE.sub("  ", text[start:reach])
        folded = chunk.casefold()
        present = {word for word in vocabulary if word in folded}
        if not any(map(present.issuperset, every_run)):
            continue
        words = list(map(str.casefold, _WORD.findall(chunk)))
        hits = sorted(
            (at, size)
            for size, known in runs.items()
            for at, run in enumerate(zip(*(words[shift:] for shift in range(size)), strict=False))
            if run in known
        )
        spans = [match.span() for match in _WORD.finditer(chunk)] if hits else []
        for at, size in hits:
            if start + spans[at][0] < end:
                yield start + spans[at][0], start + spans[at + size - 1][1]


def _chunks(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield each chunk's start and end, which fall between words, and how far an echo that starts in it can reach."""
    start = 0
    while start < len(text):
        between = _BETWEEN_WORDS.search(text, start + _CHUNK)
        end = between.start() if between else len(text)
        following = (match.end() for match in _WORD_OR_ESCAPE.finditer(text, end) if match[1])
        yield start, end, max(itertools.islice(following, _LONG_RUN), default=end)
        start = end


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield _ESCAPE.sub(" ", value)
    elif isinstance(value, dict):
        for item in [*value, *value.values()]:
            yield from _strings(item)
    elif isinstance(value, list):
        yield " ".join(item for item in value if isinstance(item, str))
        for item in value:
            yield from _strings(item)
