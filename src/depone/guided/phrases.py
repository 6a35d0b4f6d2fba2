"""The short answer: the name, date or amount in a sentence that a question asks for."""

import re
from collections.abc import Sequence

from depone.core.claims import Claim
from depone.documents.cells import is_row
from depone.evidence.check import check_statement
from depone.evidence.figures.periods import years_of_figures
from depone.evidence.figures.reading import read_figures
from depone.evidence.figures.wording import NEGATION
from depone.guided.sentences import plain, topic_of
from depone.guided.words import Question, terms
from depone.models.encoders.spotter import Spotter

_NAME = re.compile(r"(?<!^)\b[A-Z][\w-]*(?: [A-Z][\w-]*)+")
_MAX_WORDS = 12
_LEAST_SCORE = 3.0
_LEAST_SHARE = 0.6


def shorten(spotter: Spotter, question: Question, claims: Sequence[Claim]) -> list[Claim]:
    """Open the answer with the likeliest phrase of its sentences, unless they are safer whole."""
    found = [(*_find_phrase(spotter, question, claim), claim) for claim in claims if may_shorten(question, claim)]
    _, phrase, origin = max(found, key=lambda each: each[0])
    return _lead_with(phrase, origin, [claim for claim in claims if claim is not origin]) if phrase else list(claims)


def may_shorten(question: Question, claim: Claim) -> bool:
    """Whether part of the claim could be said without the rest.

    "Gift cards" is no answer to "What can be returned?" if the sentence goes on "cannot be returned".
    """
    quote = claim.citations[0].quote
    is_sentence = len(claim.citations) == 1 and claim.text.rstrip(".") == plain(quote).rstrip(".") and not is_row(quote)
    is_same_sense = bool(NEGATION.search(claim.text)) == bool(NEGATION.search(question.text))
    return is_sentence and is_same_sense and question.kind != "explanation"


def _find_phrase(spotter: Spotter, question: Question, claim: Claim) -> tuple[float, str]:
    """Return the spotter's score and its phrase. The phrase is empty if it could not stand alone."""
    text = claim.text
    span = spotter.mark(question.text, topic_of(claim.citations[0]), text)
    if not span or span.score < _LEAST_SCORE:
        return 0, ""
    start, end = span.start, span.end
    for name in _NAME.finditer(text):  # A phrase may not cut a name in two.
        if name.start() < end and name.end() > start:
            start, end = min(start, name.start()), max(end, name.end())
    phrase = _with_whole_figures(question, text, start, end).strip(" ,;:") if span.share >= _LEAST_SHARE else ""
    is_name_or_figure = any(map(str.isdigit, phrase)) or phrase.rpartition(" ")[2][:1].isupper()
    is_balanced = phrase.count("(") == phrase.count(")") and phrase.count('"') % 2 == 0
    is_new = terms(phrase) - question.terms or (not terms(phrase) and phrase not in question.text)
    is_wanted = is_name_or_figure or question.kind != "other" or question.asked_for
    if not (is_balanced and is_new and is_wanted and 0 < len(phrase.split()) <= _MAX_WORDS):
        return span.score, ""
    return span.score, "" if check_statement(phrase, claim.citations).faults else phrase


def _with_whole_figures(question: Question, text: str, start: int, end: int) -> str:
    """Widen a phrase to the scale and unit of its figures. Return nothing if one would mislead without its sentence."""
    figures = read_figures(text)
    dated = years_of_figures(text, figures)
    for figure in figures:
        if figure.kind == "quantity" and figure.start < end and figure.end > start:
            is_other_year = question.years and figure in dated and not question.years & dated[figure]
            is_bound_cut = figure.bound and figure.start <= start
            is_rate_cut = re.match(r" (?:an?|per|each) ", text[max(end, figure.end) :])
            if is_other_year or is_bound_cut or is_rate_cut or (figure.role == "by" and not question.asks_for_change):
                return ""
            start, end = min(start, figure.start), max(end, figure.end)
    return text[start:end]


def _lead_with(phrase: str, origin: Claim, others: Sequence[Claim]) -> list[Claim]:
    """Return the phrase as the first claim, citing every sentence that agrees with it. The rest follow whole.

    If another file says something else, the reader must compare them, so nothing is cut short.
    """
    agrees = re.compile(rf"(?<![\w.,]){re.escape(phrase)}(?![.,]?\w)")
    agreeing = [claim for claim in others if agrees.search(claim.text) and not NEGATION.search(claim.text)]
    rest = [claim for claim in others if claim not in agreeing]
    if any(claim.citations[0].source != origin.citations[0].source for claim in rest):
        return [origin, *others]
    citations = [citation for claim in (origin, *agreeing) for citation in claim.citations]
    return [Claim(text=f"{phrase.rstrip('.')}." if rest else phrase, citations=citations), *rest]
