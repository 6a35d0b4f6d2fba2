"""The short answer: which phrases of a fact the model may choose from, and the request that asks it to."""

import json
import re
from collections.abc import Sequence

from depone.core.claims import Claim
from depone.core.messages import Message
from depone.evidence.quotes import fold
from depone.guided import words
from depone.guided.facts import Fact
from depone.guided.spotter import Span, Spotter
from depone.models.base import Request
from depone.models.encoders.reranker import Reranker

SYSTEM = "Answer the question with a few words copied from the text."
PROMPT = "Question: {question}\nText: {text}\nQuestion: {question}"
EXAMPLES = (
    (
        "Who designed the Harlow Bridge?",
        "The Harlow Bridge, opened in 1932, was designed by Edith Marsh for the city of Leeds.",
        "Edith Marsh",
    ),
    (
        "How long do I have to pay an invoice?",
        "Invoices from the Lisbon office are due within 21 days of the date of issue.",
        "within 21 days",
    ),
    (
        "Which country is Kelmora in?",
        "Kelmora is a fishing village in the Tarn District of northern Peru, near Piura.",
        "Peru",
    ),
)

_WORD = re.compile(
    r"""\d{4}-\d\d-\d\d[ ]\d[\d:]+                                        # a timestamp
    | (?:[^\W\d]\.){2,}                                                   # U.S.
    | [$€£\#-]?\w+ (?:(?:[-–./:@&+] | (?<=\d),(?=\d{3}) | ['’](?!s\b))\w+)* %?  # $1,200.50, a@b.example, O'Neil
    | ['’]s\b | \S""",
    re.VERBOSE,
)
_BOUND = re.compile(
    r"\b(?:up to|at (?:least|most)|(?:no )?(?:more|less|fewer|later|earlier) than|within|about|around|nearly|over|under"
    r"|above|below|before|after|until|every|only|from|between|by)\s+$",
    re.IGNORECASE,
)
_UNIT = r"(?:second|minute|hour|day|night|week|month|quarter|year|mile|km|kg|person|user|character|dollar|euro)s?"
_UNIT_AND_RATE = re.compile(
    rf"(?: (?:(?:business |working |calendar )?{_UNIT}|[A-Z]{{2,3}})\b)?(?: (?:an?|per) {_UNIT}\b)?"
)
_IS_AMOUNT = re.compile(r"\d|^(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve)\b", re.IGNORECASE)
_MAX_WORDS = 12
_LEAST_RELEVANCE = 1.0
_LEAST_SCORE = 3.0
_LEAST_SHARE = 0.6
"""Of the spotter's probability, for the phrases that overlap its best."""
_RIVAL = 0.5
"""A phrase is offered if it is at least this likely, next to the best."""


def may_shorten(question: str, fact: Fact) -> bool:
    """Whether part of the fact could be said without the rest.

    "Gift cards" is no answer to "What can be returned?" if the sentence goes on "cannot be returned".
    """
    is_sentence = not fact.cells and len(fact.citations) == 1 and "\n" not in fact.text
    return is_sentence and words.wants_a_phrase(question) and words.negates(fact.text) == words.negates(question)


def choices(reranker: Reranker, spotter: Spotter, question: str, fact: Fact) -> list[str]:
    """Phrases of the quote that could stand alone as the answer. None, if either judge is unsure."""
    text = fact.text
    if reranker.score(question, [fact.in_context])[0] < _LEAST_RELEVANCE:
        return []
    found = list(_WORD.finditer(text))
    spans = spotter.spans(question, fact.context and f"{fact.context}:", [word[0] for word in found])
    if not spans or spans[0].score < _LEAST_SCORE:
        return []
    best = spans[0]
    if sum(span.probability for span in spans if span.first <= best.last and span.last >= best.first) < _LEAST_SHARE:
        return []
    phrases = (_whole(text, found, span) for span in spans if span.probability >= best.probability * _RIVAL)
    return [phrase for phrase in dict.fromkeys(phrases) if _stands_alone(phrase, question, fact)]


def request(question: str, fact: Fact, phrases: Sequence[str]) -> Request:
    messages: list[Message] = []
    for asked, text, answer in EXAMPLES:
        messages += [Message("user", PROMPT.format(question=asked, text=text)), Message("assistant", answer)]
    messages.append(Message("user", PROMPT.format(question=question, text=fact.text)))
    grammar = "root ::= " + " | ".join(json.dumps(phrase, ensure_ascii=False) for phrase in phrases)
    return Request(SYSTEM, messages, max_tokens=max(len(phrase.encode()) for phrase in phrases) + 1, grammar=grammar)


def leading(phrase: str, origin: Claim, others: Sequence[Claim]) -> list[Claim]:
    """The phrase as the first claim, citing every fact that agrees with it. The rest follow whole.

    If another file says something else, the reader must compare them, so nothing is cut short.
    """
    agrees = re.compile(rf"(?<![\w.,]){re.escape(phrase)}(?![.,]?\w)")
    agreeing = [claim for claim in others if agrees.search(claim.text) and not words.negates(claim.text)]
    rest = [claim for claim in others if claim not in agreeing]
    if any(claim.citations[0].source != origin.citations[0].source for claim in rest):
        return [origin, *others]
    citations = [citation for claim in (origin, *agreeing) for citation in claim.citations]
    return [Claim(text=f"{phrase.rstrip('.')}." if rest else phrase, citations=citations), *rest]


def _whole(text: str, found: Sequence[re.Match[str]], span: Span) -> str:
    """The span with what it must not be parted from: the rest of a name, and the bound and unit of an amount."""
    first, last = span.first, span.last
    while first > 0 and _is_name(found[first][0]) and _is_name(found[first - 1][0]):
        first -= 1
    while last + 1 < len(found) and _is_name(found[last][0]) and _is_name(found[last + 1][0]):
        last += 1
    start, end = found[first].start(), found[last].end()
    if _IS_AMOUNT.search(text[start:end]):
        start = bound.start() if (bound := _BOUND.search(text, 0, start)) else start
        end = rate.end() if (rate := _UNIT_AND_RATE.match(text, end)) else end
    return text[start:end].strip(" ,;:")


def _is_name(word: str) -> bool:
    return word[0].isupper() and word.lower() not in words.FUNCTION_WORDS


def _stands_alone(phrase: str, question: str, fact: Fact) -> bool:
    is_quoted = any(fold(phrase) in fold(citation.quote) for citation in fact.citations)
    is_short = len(phrase.split()) <= _MAX_WORDS and len(phrase) <= len(fact.text) * 0.75
    is_balanced = phrase.count("(") == phrase.count(")") and phrase.count('"') % 2 == 0
    is_news = bool(
        set(re.findall(r"\w+", phrase.lower())) - set(re.findall(r"\w+", question.lower())) - words.FUNCTION_WORDS
    )
    return is_quoted and is_short and is_balanced and is_news and phrase.isprintable()
