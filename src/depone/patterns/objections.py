"""Following a critic's objections from one draft to the next, so that the result can say what became of each."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from depone import Objection
from depone.helpers import statements_in

_SIGNS = re.compile(r" ?(?:\[\d+\]|[†‡])+|\*\*")
_SAME, _SIMILAR = 0.8, 0.3
"""Shares of words in common: for a critic's copy of a sentence, and for a revision of it."""


def after_review(earlier: Iterable[Objection], new: Iterable[Objection], draft: Any) -> list[Objection]:
    """Return the objections after a review of `draft`. Those that were open and are not repeated have lapsed."""
    parts = statements_in(draft)
    new = [dataclasses.replace(item, sentence=_located(item.sentence, parts)) for item in new]
    repeated = {item.sentence for item in new}
    settled = [
        dataclasses.replace(item, result="kept") if item.result == "open" else item
        for item in earlier
        if item.result != "open" or item.sentence not in repeated
    ]
    return [*settled, *new]


def after_revision(objections: Iterable[Objection], before: Any, after: Any) -> list[Objection]:
    """Return the objections with what a revision did about each open one."""
    old, now = statements_in(before), statements_in(after)
    new, text = [part for part in now if part not in old], " ".join(now)

    def settled(item: Objection) -> Objection:
        if item.sentence in text or item.sentence not in " ".join(old):
            addition = _closest(f"{item.objection} {item.question}", new, _SIMILAR / 2)
            return dataclasses.replace(item, result="added", revision=addition) if addition else item
        revision = _closest(item.sentence, new, _SIMILAR) or _closest(item.objection, new, _SIMILAR)
        return dataclasses.replace(item, result="revised" if revision else "removed", revision=revision)

    return [settled(item) if item.result == "open" else item for item in objections]


def _located(copied: str, parts: list[str]) -> str:
    """Return the part of the draft that the critic copied, or else the critic's own words."""
    copied = _SIGNS.sub("", copied).strip("| \n") or copied
    return _closest(copied, parts, _SAME) or next((part for part in parts if copied in part), copied)


def _closest(text: str, parts: list[str], least: float) -> str:
    words = _words(text)

    def shared(part: str) -> float:
        return 2 * len(words & (other := _words(part))) / (len(words) + len(other) or 1)

    best = max(parts, key=shared, default="")
    return best if shared(best) >= least else ""


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u3040-\u30ff\u3400-\u9fff]|\w+", text.casefold()))
