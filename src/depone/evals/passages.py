"""As much of the sources as fits in a prompt, best first."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from depone.core.claims import Evidence
from depone.core.tokens import estimate_tokens
from depone.evidence.render import render
from depone.tools.sources.toolset import Files

_SHORT_PASSAGE_TOKENS = 40
_MISFITS = 20


def best_passages(libraries: Sequence[Files], query: str, room: int) -> list[Evidence]:
    """What a search for the query ranks, then what it does not. Each library gets its turn."""
    ranked = _in_turn(library.search(query, room // _SHORT_PASSAGE_TOKENS + 1) for library in libraries)
    return fitting(itertools.chain(ranked, _in_turn(library.passages() for library in libraries)), room)


def fitting(passages: Iterable[Evidence], room: int) -> list[Evidence]:
    kept: dict[Evidence, None] = {}
    misfits = 0
    for passage in passages:
        if passage in kept:
            continue
        if (size := estimate_tokens(render([passage]))) <= room:
            kept[passage], room = None, room - size
        elif (misfits := misfits + 1) == _MISFITS:
            break
    return list(kept)


def _in_turn(lists: Iterable[Iterable[Evidence]]) -> Iterator[Evidence]:
    return (passage for turn in itertools.zip_longest(*lists) for passage in turn if passage)
