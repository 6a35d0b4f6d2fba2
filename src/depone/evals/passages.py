"""Select as much of the sources as fits in a prompt."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from depone import Evidence
from depone.core.tokens import estimate_tokens
from depone.evidence.render import render
from depone.tools.sources.toolset import Files

_SHORT_PASSAGE_TOKENS = 40
_MAX_SKIPPED = 20


def best_passages(toolsets: Sequence[Files], query: str, max_tokens: int) -> list[Evidence]:
    """Return the search results for the query, then the other passages, taking from each toolset in turn."""
    ranked = _interleave(files.search(query, max_tokens // _SHORT_PASSAGE_TOKENS + 1) for files in toolsets)
    return fitting(itertools.chain(ranked, _interleave(files.passages() for files in toolsets)), max_tokens)


def fitting(passages: Iterable[Evidence], max_tokens: int) -> list[Evidence]:
    """Return the distinct passages, in order, that fit in `max_tokens`."""
    kept: dict[Evidence, None] = {}
    skipped = 0
    for passage in passages:
        if passage in kept:
            continue
        if (size := estimate_tokens(render([passage]))) <= max_tokens:
            kept[passage], max_tokens = None, max_tokens - size
        elif (skipped := skipped + 1) == _MAX_SKIPPED:
            break
    return list(kept)


def _interleave(lists: Iterable[Iterable[Evidence]]) -> Iterator[Evidence]:
    return (passage for turn in itertools.zip_longest(*lists) for passage in turn if passage)
