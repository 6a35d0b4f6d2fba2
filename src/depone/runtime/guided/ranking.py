"""Choosing the facts that answer a question, or none."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from depone.evidence.quotes import fold
from depone.models.reranker import Reranker
from depone.runtime.guided import words
from depone.runtime.guided.facts import MAX_QUOTED_CHARS, Fact

_RANKED = 32
_MAX_FACTS = 3
_MARGIN = 1.0
"""A fact that scores this close to the best is reported with it."""

# The score that a fact needs. The more of the question that it leaves out, the surer the reranker must be.
_WITH_EVERY_WORD = -7.0
_WITHOUT_A_WORD = 0.0
_WITHOUT_A_NAME = 6.0


class NeedsEveryRowError(Exception):
    """The question is about a whole table, so quoting one row would mislead."""


def select(reranker: Reranker, question: str, facts: Sequence[Fact]) -> list[Fact]:
    """Best first, within the limit on quoted characters. Blocks while it ranks."""
    return within_limit(_interleaved([_answers(reranker, part, facts) for part in words.parts(question)]))


def within_limit(facts: Sequence[Fact]) -> list[Fact]:
    chosen: list[Fact] = []
    for fact in facts:
        fits = sum(other.size for other in chosen) + fact.size <= MAX_QUOTED_CHARS and len(chosen) < _MAX_FACTS
        if not chosen or (fits and not any(_overlap(fact, other) for other in chosen)):
            chosen.append(fact)
    return chosen


def _answers(reranker: Reranker, question: str, facts: Sequence[Fact]) -> list[Fact]:
    candidates = _candidates(question, facts)
    scores = reranker.score(question, [fact.in_context for fact in candidates])
    ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
    if ranked and (best := ranked[0][1]).cells and words.over_all_rows(question) - words.stems(best.in_context):
        if words.subject(question) & words.stems(best.in_context):
            raise NeedsEveryRowError
        return []
    in_source: defaultdict[str, set[str]] = defaultdict(set)
    for fact in facts:
        in_source[fact.source] |= words.stems(f"{fact.source} {fact.in_context}")
    passed = [(score, fact) for score, fact in ranked if score >= _needed(question, fact, in_source[fact.source])]
    return [fact for score, fact in passed if score >= passed[0][0] - _MARGIN]


def _needed(question: str, fact: Fact, in_source: set[str]) -> float:
    if words.names(question) - in_source:
        return _WITHOUT_A_NAME
    if not words.subject(question) - words.stems(fact.in_context):
        return _WITH_EVERY_WORD
    # Figures with no column names cannot be told apart, however well their row matches.
    return _WITHOUT_A_NAME if len(fact.cells) > 2 and not any(name for name, _ in fact.cells) else _WITHOUT_A_WORD


def _candidates(question: str, facts: Sequence[Fact]) -> list[Fact]:
    """Those worth the reranker's time: by the rare words that they share with the question, then in search order."""
    asked = words.stems(question)
    shared = {fact: words.stems(fact.in_context) & asked for fact in facts}
    spread = Counter(stem for found in shared.values() for stem in found)
    if not words.is_yes_or_no(question):
        facts = [fact for fact in facts if words.stems(fact.text) - asked]  # an echo of the question answers nothing
    return sorted(facts, key=lambda fact: -sum(math.log(1 + len(shared) / spread[s]) for s in shared[fact]))[:_RANKED]


def _interleaved(answers: list[list[Fact]]) -> list[Fact]:
    return [*(found[0] for found in answers if found), *(fact for found in answers for fact in found[1:])]


def _overlap(one: Fact, other: Fact) -> bool:
    first, second = fold(one.citations[0].quote), fold(other.citations[0].quote)
    return first in second or second in first
