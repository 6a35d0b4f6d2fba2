"""Choosing what answers a question: a table's cell, some sentences, or nothing."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from depone.core.claims import Citation, Claim, Evidence
from depone.documents.headers import is_figure
from depone.evidence.figures.reading import read_figures, years_in
from depone.guided.cells import Match, compare_years, match_cells, whole_row
from depone.guided.sentences import MAX_QUOTED_CHARS, Sentence, sentences_in, topic_of
from depone.guided.words import CHANGE, Question, essential, names_other_party, terms
from depone.models.encoders.reranker import Reranker

_RANKED = 8
_MAX_CLAIMS = 3
_CLOSE = {False: 1.0, True: 2.0}
"""A sentence that scores this close to the best is reported with it, by whether it is in the same passage."""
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
    matches = match_cells(question, passages) if question.kind != "explanation" else []
    best = [match for match in matches if match.score == matches[0].score]
    if best and best[0].comparison and re.search(r"(?i)\b(?:which|what) (?:\w+ )?(?:years?|FY)\b", question.text):
        claim = compare_years(question, matches)
        return Selection([claim]) if claim else Selection(closest=[best[0].cell.citation])
    if best and not best[0].missing and _is_one_answer(question, best):
        return Selection([best[0].cell.claim(best[0].cell.value)])

    sentences = sentences_in(passages)
    if section := _section(question, sentences):
        return Selection(within_limit([sentence.claim() for sentence in section]))
    candidates = _candidates(question, sentences)
    scores = reranker.score(question.text, [sentence.in_context for sentence in candidates])
    ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
    passed = [pair for pair in ranked if pair[0] >= _needed_by_sentence(question, pair[1], passages)]
    left_out = len(question.required - terms(passed[0][1].in_context)) if passed else math.inf
    if best and len(best[0].missing) < left_out and (claim := _near_cell(reranker, question, best, passages)):
        return Selection([claim])
    if passed:
        top, first = passed[0]
        rivals = (s for score, s in passed[1:] if score >= max(top - _CLOSE[s.passage is first.passage], 0))
        return Selection(within_limit([sentence.claim() for sentence in [first, *rivals][:_MAX_CLAIMS]]))

    rows = [match.cell.citation for match in best[:1] if match.named - question.names or match.cell.column]
    near = [sentence.claim().citations[0] for score, sentence in ranked[:2] if score > _UNRELATED]
    return Selection([], rows + near, needs_every_row=bool(rows and best[0].comparison))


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


def _is_one_answer(question: Question, best: Sequence[Match]) -> bool:
    """Whether the best cells agree, are of the kind that is asked for, and have a row that the question names."""
    agree = len({re.sub(r"[^\w.(-]", "", match.cell.text) for match in best}) == 1
    return agree and best[0].is_row_named and not (question.kind == "name" and is_figure(best[0].cell.text))


def _near_cell(reranker: Reranker, question: Question, best: list[Match], passages: Sequence[Evidence]) -> Claim | None:
    """Judge a cell that lacks some of the question's words as a sentence. If no column is named, give its row."""
    match, cell = best[0], best[0].cell
    is_narrowed = question.modifies(match.missing, match.labels | question.terms - question.required)
    if not match.named or match.unasked or is_narrowed or match.missing & terms(CHANGE):
        return None
    if _is_one_answer(question, best):
        text = f"{match.topic}: the {cell.column} of {cell.section} {cell.row} is {cell.text}."
        (score,) = reranker.score(question.text, [text])
        return cell.claim(cell.value) if score >= _needed(question, text, cell.citation, passages) else None
    row = list(dict.fromkeys(other.cell for other in best))
    is_one_row = all(other.citation == cell.citation and not other.years for other in row)
    return whole_row(row) if is_one_row and not match.missing else None


def _section(question: Question, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Return a whole section, if the question only names it, as "What is the refund policy?" does."""
    for sentence in sentences if question.kind in ("other", "explanation") and not question.years else ():
        title = essential(sentence.passage.heading.rpartition(" > ")[2])
        if title and title <= question.required <= title | terms(sentence.passage.source):
            return [other for other in sentences if other.passage is sentence.passage]
    return []


def _candidates(question: Question, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Return those worth the reranker's time, by the rare words that they share with the question."""
    shared = {
        each: terms(each.in_context) & question.terms | years_in(each.text) & question.years for each in sentences
    }
    counts = Counter(term for found in shared.values() for term in found)
    weights = {each: sum(math.log(1 + len(shared) / counts[term]) for term in found) for each, found in shared.items()}
    best = max(weights.values(), default=0)
    close = (each for each in shared if weights[each] >= best / 2)
    return sorted(close, key=lambda each: (-weights[each], -len(terms(each.text) & question.terms)))[:_RANKED]


def _needed_by_sentence(question: Question, sentence: Sentence, passages: Sequence[Evidence]) -> float:
    """Return the score from which a sentence counts as an answer, which is infinite if it plainly is not one."""
    text = sentence.in_context
    is_other_year = question.years and years_in(text) and not question.years & years_in(text)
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
    before = sentence.text[: figures[0].start]
    # "Deferred revenue of $12 billion" does not state the revenue.
    pairs = itertools.pairwise(["", *before.split()])
    is_named = any(subject & terms(word) and essential(previous) <= question.terms for previous, word in pairs)
    is_stated = is_named and question.terms & terms("total") <= terms(before)
    is_passing_mention = len(subject) == 1 and not is_stated and "how many" not in question.text.lower()
    return math.inf if is_passing_mention or needed >= _WITHOUT_A_NAME else max(needed, _FOR_A_YEARS_FIGURE)


def _needed(question: Question, text: str, place: Evidence | Citation, passages: Sequence[Evidence]) -> float:
    """Return the score that a text needs, by how much of the question it and the rest of its file leave out."""
    read = (terms(f"{topic_of(each)} {each.header} {each.text}") for each in passages if each.source == place.source)
    wanted = question.required - question.asked_for
    absent = wanted.difference(*read)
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
