"""Choosing what answers a question: a table's cell, some sentences, or nothing."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from depone.core.claims import Citation, Claim, Evidence
from depone.documents.headers import is_figure
from depone.evidence.figures.reading import read_figures
from depone.guided.cells import Cell, cells_in, claim_of
from depone.guided.comparisons import asks_which_year, compare_years, find_comparison
from depone.guided.sentences import MAX_QUOTED_CHARS, Sentence, sentences_in, topic_of
from depone.guided.words import CHANGE, Question, essential, names_other_party, terms, years
from depone.models.encoders.reranker import Reranker

_RANKED = 8
_MAX_CLAIMS = 3
_CLOSE, _CLOSE_IN_PASSAGE = 1.0, 2.0
"""A sentence that scores this close to the best is reported with it."""
_UNRELATED = -5.0

# The score that a sentence needs. The more of the question it leaves out, the surer the reranker must be.
_WITH_EVERY_WORD = -3.0
_WITH_EVERY_WORD_IN_FILE = 1.0
_WITHOUT_A_WORD = 4.0
_WITHOUT_MOST_WORDS = 6.0
_WITHOUT_A_NAME = 8.0
_FOR_A_YEARS_FIGURE = 6.5


@dataclass(frozen=True, slots=True)
class Selection:
    claims: list[Claim] = field(default_factory=list)
    closest: list[Citation] = field(default_factory=list)
    """If there is no answer, the sentences and rows that came nearest."""
    needs_every_row: bool = False


def select(reranker: Reranker, question: Question, passages: Sequence[Evidence]) -> Selection:
    """Prefer a cell whose labels account for the whole question, then a sentence, then a cell that nearly does."""
    cells = [cell for cell in cells_in(passages, question) if cell.labels & question.terms]
    best = [cell for cell in cells if cell.score(question) >= cells[0].score(question) - 0.01]
    may_be_cell = bool(best) and question.kind != "explanation"
    missing = question.required - best[0].known if best else frozenset()
    if may_be_cell and asks_which_year(question) and (comparison := find_comparison(question, best[0])):
        claim = compare_years(question, comparison, cells)
        return Selection([claim]) if claim else Selection(closest=[best[0].citation])
    if may_be_cell and not missing and _is_one_answer(question, best):
        return Selection([claim_of(best[:1])])

    sentences = sentences_in(passages)
    if section := _section(question, sentences):
        return Selection(within_limit([sentence.claim() for sentence in section]))
    candidates = _candidates(question, sentences)
    scores = reranker.score(question.text, [sentence.in_context for sentence in candidates])
    ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
    passed = [pair for pair in ranked if pair[0] >= _needed_by_sentence(question, pair[1], passages)]
    is_cell_nearer = not passed or len(missing) < len(question.required - terms(passed[0][1].in_context))
    if may_be_cell and is_cell_nearer and (claim := _near_cell(reranker, question, best, passages)):
        return Selection([claim])
    if passed:
        return Selection(within_limit([sentence.claim() for sentence in _with_rivals(passed)[:_MAX_CLAIMS]]))

    rows = [cell.citation for cell in best[:1] if cell.labels & question.required - question.names or cell.column]
    near = [sentence.claim().citations[0] for value, sentence in ranked[:2] if value > _UNRELATED]
    return Selection([], rows + near, needs_every_row=bool(rows and find_comparison(question, best[0])))


def within_limit(claims: Sequence[Claim]) -> list[Claim]:
    """Keep the first claim, and those after it that say something new within the limit on quoted characters."""
    kept: list[Claim] = []
    for claim in claims:
        quotes = [citation.quote for each in kept for citation in each.citations]
        quote = claim.citations[0].quote
        is_new = not any(quote in other or other in quote for other in quotes)
        if not kept or (is_new and sum(map(len, [*quotes, quote])) <= MAX_QUOTED_CHARS):
            kept.append(claim)
    return kept


def _with_rivals(ranked: Sequence[tuple[float, Sentence]]) -> list[Sentence]:
    (top, best), *rest = ranked
    least = {True: top - _CLOSE_IN_PASSAGE, False: top - _CLOSE}
    return [best, *(other for score, other in rest if score >= max(least[other.passage is best.passage], 0))]


def _is_one_answer(question: Question, best: Sequence[Cell]) -> bool:
    """Whether the best cells agree, and the question names most of their row's label."""
    cell = best[0]
    is_wanted = question.kind != "name" or not is_figure(cell.text)
    return (
        is_wanted
        and not cell.is_barely_named(question)
        and len({re.sub(r"[^\w.(-]", "", each.text) for each in best}) == 1
    )


def _near_cell(reranker: Reranker, question: Question, best: list[Cell], passages: Sequence[Evidence]) -> Claim | None:
    """Judge a cell that lacks some of the question's words as a sentence. If no column is named, give its row."""
    cell = best[0]
    missing = question.required - cell.known
    is_named = cell.labels & question.required and not cell.unasked(question, cell.row)
    if (
        not is_named
        or question.modifies(missing, cell.labels | question.terms - question.required)
        or missing & terms(CHANGE)
    ):
        return None
    if _is_one_answer(question, best):
        text = f"{cell.table}: the {cell.column} of {cell.section} {cell.row} is {cell.text}."
        (score,) = reranker.score(question.text, [text])
        return claim_of([cell]) if score >= _needed(question, text, cell.citation, passages) else None
    is_one_row = all(other.citation == cell.citation and not other.years for other in best)
    return claim_of(best) if is_one_row and not missing else None


def _section(question: Question, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Return a whole section, if the question only names it, as "What is the refund policy?" does."""
    for sentence in sentences if question.kind in ("other", "explanation") and not question.years else ():
        title = essential(sentence.passage.heading.rpartition(" > ")[2])
        if title and title <= question.required <= title | terms(sentence.passage.source):
            return [other for other in sentences if other.passage is sentence.passage]
    return []


def _candidates(question: Question, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Return those worth the reranker's time, by the rare words that they share with the question."""
    shared = {each: terms(each.in_context) & question.terms | years(each.text) & question.years for each in sentences}
    counts = Counter(term for found in shared.values() for term in found)
    weights = {each: sum(math.log(1 + len(shared) / counts[term]) for term in found) for each, found in shared.items()}
    best = max(weights.values(), default=0)
    own = {each: len(terms(each.text) & question.terms) for each in shared}
    return sorted(
        (each for each in shared if weights[each] >= best / 2), key=lambda each: (-weights[each], -own[each])
    )[:_RANKED]


def _needed_by_sentence(question: Question, sentence: Sentence, passages: Sequence[Evidence]) -> float:
    """Return the score from which a sentence counts as an answer, which is infinite if it plainly is not one."""
    text = sentence.in_context
    is_other_year = question.years and years(text) and not question.years & years(text)
    if is_other_year or not terms(sentence.text) - question.terms:
        return math.inf
    needed = _needed(question, text, sentence.passage, passages)
    if question.kind != "amount":
        return needed
    figures = read_figures(sentence.text)
    if question.years:
        figures = [each for each in figures if each.kind == "quantity" and not each.optional and not each.name]
    if all(figure.role == "by" and not question.asks_for_change for figure in figures):
        return math.inf  # It has no figure, or says only by how much one changed.
    if not question.years:
        return needed
    # A long report mentions a line item in many sentences, and few of them state it.
    subject = question.required - question.names
    before = terms(sentence.text[: figures[0].start])
    is_counted = "how many" in question.text.lower()
    is_passing_mention = (
        len(subject) == 1 and not is_counted and not subject | question.terms & terms("total") <= before
    )
    return math.inf if is_passing_mention or needed >= _WITHOUT_A_NAME else max(needed, _FOR_A_YEARS_FIGURE)


def _needed(question: Question, text: str, place: Evidence | Citation, passages: Sequence[Evidence]) -> float:
    """Return the score that a text needs, by how much of the question it and the rest of its file leave out."""
    wanted, absent = question.required - question.asked_for, _absent(question, place, passages)
    if names_other_party(question, text):
        return math.inf
    if absent & question.names or (question.years and question.modifies(absent, terms(text))):
        return _WITHOUT_A_NAME
    if wanted <= terms(text) and not wanted <= question.names:
        return _WITH_EVERY_WORD
    if len(absent) <= (question.kind == "explanation" and len(wanted) > 1):
        return _WITH_EVERY_WORD_IN_FILE
    # Under a heading that the question names, a word that is absent has probably only been put another way.
    titles = (terms(title.partition("(")[0]) for title in topic_of(place).split(", "))
    is_on_topic = any(title and title <= question.terms for title in titles)
    return _WITHOUT_A_WORD if is_on_topic or len(absent) * 2 <= len(wanted - question.names) else _WITHOUT_MOST_WORDS


def _absent(question: Question, place: Evidence | Citation, passages: Sequence[Evidence]) -> frozenset[str]:
    """Return the words of the question that are nowhere in what was read of a file."""
    read = (terms(f"{topic_of(each)} {each.header} {each.text}") for each in passages if each.source == place.source)
    return question.required.difference(question.asked_for, *read)
