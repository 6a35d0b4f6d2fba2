"""Compare texts by their words. The stop words are English, so in other languages every word counts."""

import re
from collections.abc import Iterator
from typing import Any

from depone.core.document import is_document
from depone.core.encoding import Json
from depone.evidence.quotes import fold

_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\d+(?:[.,:]\d+)*|[^\W_]+(?:'\w+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|\n+")
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|none|neither|nor|without)\b|n't\b", re.IGNORECASE)
_COMMON = """
a an the and or but if of in on at to for from by with as is are was were be been being it its this that these those
there has have had do does did will would can could may might must should so than then also he she they we you i his
her their our your not no which who what when where how
"""
COMMON = frozenset(_COMMON.split())
_STEM_CHARS = 5

_QUOTED = 0.8


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text).casefold())


def stems(text: str) -> set[str]:
    """Return the words other than stop words, truncated so that "refunds" matches "refunded"."""
    return {word.removesuffix("s")[:_STEM_CHARS] for word in words(text) if word not in COMMON}


def overlap(text: str, other: str) -> float:
    """Return the share of the stems of `text` that are also in `other`."""
    own = stems(text)
    return len(own & stems(other)) / len(own) if own else 1.0


def is_negated(text: str) -> bool:
    return _NEGATION.search(fold(text)) is not None


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def is_claim(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("text"), str) and isinstance(value.get("citations"), list)


def plain_claims(value: Any) -> Iterator[Json]:
    """Yield the claims in a JSON value from the journal."""
    if is_claim(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from plain_claims(item)


def prose(value: Any) -> str:
    """Return the text of a JSON value, without its field names or citations."""
    if is_claim(value) or is_document(value):
        return str(value["text"])
    if isinstance(value, dict | list):
        return "\n".join(filter(None, map(prose, value.values() if isinstance(value, dict) else value)))
    return "" if value is None else str(value)


_VAGUE = stems("""
improve better fix mend revise rewrite rework redo change correct check review verify polish make please needs need
more less very bit some something overall general quality clear clearer clarity unclear good enough bad poor wrong
incorrect weak detail detailed accurate draft sentence text answer claim work try again up issue problem
""")


def names_a_fix(sentence: str, fix: str, draft: str) -> bool:
    """Return whether an objection quotes the draft and says something more specific than "improve this"."""
    return bool(stems(sentence)) and overlap(sentence, draft) >= _QUOTED and bool(stems(fix) - _VAGUE)
