"""Choosing the facts that answer a question, or none."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from depone.evidence.quotes import fold
from depone.guided import words
from depone.guided.facts import MAX_QUOTED_CHARS, Fact
from depone.models.encoders.reranker import Reranker

_RANKED = 32
_MAX_FACTS = 3
_MARGIN, _ACCOUNT_MARGIN = 1.0, 2.5
"""A fact that scores this close to the best is reported with it."""
_WRONG_KIND = 4.0
"""Taken from the score of a fact with no amount or time in it, if the question asks for one."""

# The score that a fact needs. The more of the question that it leaves out, the surer the reranker must be.
_WITH_EVERY_WORD = -7.0
_WITHOUT_A_WORD = 0.0
_WITHOUT_MOST_WORDS = 3.0
_WITHOUT_A_NAME = 6.0
_AS_A_SECOND_FACT = 2.0


class NeedsEveryRowError(Exception):
    """The question is about a whole table, so quoting one row would mislead."""


def select(reranker: Reranker, question: str, facts: Sequence[Fact]) -> list[Fact]:
    """Best first, within the limit on quoted characters. Blocks while it ranks."""
    return within_limit(_interleaved([_answers(reranker, part, facts) for part in words.parts(question)]))


def within_limit(facts: Sequence[Fact]) -> list[Fact]:
    chosen: list[Fact] = []
    for fact in facts:
        fits = sum(other.size for other in chosen) + fact.size <= MAX_QUOTED_CHARS
        if not chosen or (fits and not any(_overlap(fact, other) for other in chosen)):
            chosen.append(fact)
    return chosen


def _answers(reranker: Reranker, question: str, facts: Sequence[Fact]) -> list[Fact]:
    candidates = _candidates(question, facts)
    scores = dict(zip(candidates, reranker.score(question, [fact.in_context for fact in candidates]), strict=True))
    for fact in candidates:
        scores[fact] -= 0 if words.could_answer(fact.text, question) else _WRONG_KIND
    ranked = sorted(candidates, key=lambda fact: -scores[fact])
    if ranked and ranked[0].cells and words.over_all_rows(question) - (said := words.stems(ranked[0].in_context)):
        if words.subject(question) & said:
            raise NeedsEveryRowError
        return []

    in_source: defaultdict[str, set[str]] = defaultdict(set)
    for fact in facts:
        in_source[fact.source] |= words.stems(f"{fact.source} {fact.in_context}")
    passed = [fact for fact in ranked if scores[fact] >= _needed(question, fact, in_source[fact.source])]
    if not passed:
        return []
    headed = [fact for fact in passed if words.subject(question) <= words.stems(fact.context)]
    if headed and words.wants_an_overview(question):
        return _section(headed[0], facts)
    close = scores[passed[0]] - (_ACCOUNT_MARGIN if words.wants_an_account(question) else _MARGIN)
    # Rows that match alike are one answer, as in "Who is in Finance?", though no row scores as a sentence would.
    least = close if passed[0].cells else max(close, _AS_A_SECOND_FACT)
    return [passed[0], *(fact for fact in passed[1:] if scores[fact] >= least)][:_MAX_FACTS]


def _section(best: Fact, facts: Sequence[Fact]) -> list[Fact]:
    """All that stands under the same headings, in the file's order and with nothing twice."""
    # An item has a context of its own. The list that holds it has the section's.
    best = max((fact for fact in facts if fact.source == best.source and _overlap(fact, best)), key=lambda f: f.size)
    section = [fact for fact in facts if (fact.source, fact.context) == (best.source, best.context)][:_RANKED]
    return [fact for fact in section if not any(_overlap(fact, other) and other.size > fact.size for other in section)]


def _needed(question: str, fact: Fact, in_source: set[str]) -> float:
    said, subject = words.stems(fact.in_context), words.subject(question)
    # A sentence may be about a name that stands elsewhere in its file. A row is about its own names alone.
    if words.names(question) - (said if fact.cells else in_source):
        return math.inf if fact.cells else _WITHOUT_A_NAME
    if subject <= said:
        return _WITH_EVERY_WORD
    if len(fact.cells) > 2 and not any(name for name, _ in fact.cells):
        return _WITHOUT_A_NAME  # figures with no column names cannot be told apart, however well their row matches
    return _WITHOUT_MOST_WORDS if len(subject - said) * 2 > len(subject) else _WITHOUT_A_WORD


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
