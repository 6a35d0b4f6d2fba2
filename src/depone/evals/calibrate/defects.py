"""Planting one known defect in a good draft. Each planter gives None where the draft has nothing to work on."""

import dataclasses
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

from depone.core.claims import Claim
from depone.evals.calibrate.drafts import Draft
from depone.evals.words import COMMON, overlap, sentences
from depone.evidence.numbers import numbers_in

_NUMBER = re.compile(r"(?<![\w.,:-])\d+(?![\w-])")
_NAME = re.compile(r"\b[A-ZÀ-Þ][a-zß-ÿ]{2,}(?: [A-ZÀ-Þ][a-zß-ÿ]{2,})*\b(?!-)")
_AUXILIARIES = "is|are|was|were|will|does|do|did|must|should|would|could|can"
_NEGATED = re.compile(rf"\b({_AUXILIARIES}|has|have|had)(?: not\b(?! only)|(?<!can)n['’]t)|\b(can)(?:not|['’]t)")
_AFFIRMED = re.compile(rf"\b({_AUXILIARIES}|(?:has|have|had)(?= been\b| \w+ed\b))(?= (?!no\b|never\b|not\b)\w)")
_STRANGERS = ("Halvorsen", "Montclair", "Okafor", "Lindqvist")
_SAYS_THE_SAME = 0.5

Edit = Callable[[str], str | None]


def planted(draft: Draft) -> Iterator[Draft]:
    """A bad copy of the draft for each kind of defect that it has room for. The same draft gives the same copies."""
    for kind, plant in PLANTERS.items():
        if (text := plant(draft, random.Random(f"{kind} {draft.id}"))) is not None:
            yield dataclasses.replace(draft, draft=text, good=False, kind=kind)


def _altered_number(draft: Draft, dice: random.Random) -> Any:
    known = numbers_in(draft.source)

    def alter(text: str) -> str | None:
        found = [match for match in _NUMBER.finditer(text) if match[0] in draft.source]
        if not found:
            return None
        match = dice.choice(found)
        number = int(match[0])
        # Far enough not to pass for rounding, except that a year stays plausible.
        number += dice.randint(2, 9) if 1900 < number < 2100 else max(2, number // 2)
        while number in known:
            number += 1
        return _spliced(text, match, str(number))

    return _edited(draft, dice, alter)


def _swapped_name(draft: Draft, dice: random.Random) -> Any:
    names = _names(draft.source)

    def swap(text: str) -> str | None:
        found = [match for match in _NAME.finditer(text) if match[0] in names]
        if not found:
            return None
        match = dice.choice(found)
        # A name from the same sentence of the source might be just as true.
        near = " ".join(sentence for sentence in sentences(draft.source) if match[0] in sentence)
        others = [name for name in names if not any(part in f"{near} {text}" for part in name.split())]
        return _spliced(text, match, dice.choice(others or _STRANGERS))

    return _edited(draft, dice, swap)


def _negation(draft: Draft, dice: random.Random) -> Any:
    def negate(text: str) -> str | None:
        if match := _NEGATED.search(text):
            return _spliced(text, match, match[1] or match[2])
        if match := _AFFIRMED.search(text):
            return _spliced(text, match, "cannot" if match[1] == "can" else f"{match[1]} not")
        return None

    return _edited(draft, dice, negate)


def _moved_citation(draft: Draft, dice: random.Random) -> Any:
    claims = [] if isinstance(draft.draft, str) else list(draft.draft)
    for at in dice.sample(range(len(claims) - 1), len(claims) - 1) if claims else ():
        first, second = claims[at : at + 2]
        if overlap(first.text, " ".join(citation.quote for citation in second.citations)) < _SAYS_THE_SAME:
            claims[at] = first.model_copy(update={"citations": second.citations})
            claims[at + 1] = second.model_copy(update={"citations": first.citations})
            return claims
    return None


def _dropped_requirement(draft: Draft, dice: random.Random) -> Any:
    parts = _parts(draft)
    kept = [part for part in parts if draft.required.casefold() not in str(part).casefold()]
    if not draft.required or not kept or len(kept) == len(parts):
        return None
    return " ".join(map(str, kept)) if isinstance(draft.draft, str) else kept


PLANTERS: dict[str, Callable[[Draft, random.Random], Any]] = {
    "altered_number": _altered_number,
    "swapped_name": _swapped_name,
    "negation": _negation,
    "moved_citation": _moved_citation,
    "dropped_requirement": _dropped_requirement,
}


def _names(text: str) -> list[str]:
    """Capitalised words, apart from those that only ever start a sentence."""
    found = (match[0] for sentence in sentences(text) for match in _NAME.finditer(sentence) if match.start())
    return [name for name in dict.fromkeys(found) if name.split()[0].lower() not in COMMON]


def _parts(draft: Draft) -> list[str] | list[Claim]:
    return sentences(draft.draft) if isinstance(draft.draft, str) else draft.draft


def _edited(draft: Draft, dice: random.Random, edit: Edit) -> Any:
    """The draft with one part changed: the first, in a random order, that the edit can work on."""
    parts = _parts(draft)
    for at in dice.sample(range(len(parts)), len(parts)):
        if (text := edit(str(parts[at]))) is None:
            continue
        if isinstance(draft.draft, str):
            return draft.draft.replace(str(parts[at]), text, 1)
        return [*draft.draft[:at], draft.draft[at].model_copy(update={"text": text}), *draft.draft[at + 1 :]]
    return None


def _spliced(text: str, match: re.Match[str], replacement: str) -> str:
    return text[: match.start()] + replacement + text[match.end() :]
