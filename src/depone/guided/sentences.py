"""Cutting passages into sentences, each with the headings that say what it is about."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from depone.core.claims import Citation, Claim, Evidence
from depone.documents.cells import is_row
from depone.documents.headers import parse_context
from depone.documents.index.passages import cut
from depone.evidence.context import cite, whole_span
from depone.evidence.quotes import is_substantial

MAX_QUOTED_CHARS = 600
_START = re.compile(r"(?:[-*+•▪>]\s+|\d{1,2}[.)]\s+)*(\S)")
_LIST = re.compile(r"(?:\n+[ \t]*(?:[-*+•]|\d{1,2}[.)])\s.*(?:\n[ \t]+\w.*)*)+")
_RECORD = re.compile(r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d.*|[a-z][\w.-]*:(?: \S+)?$", re.MULTILINE)
_MARKUP = re.compile(r"\*\*|`|\[([^\[\]]+)\]\([^()\s]*\)")


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence, a line of a log, or a list with the sentence that opens it."""

    passage: Evidence
    start: int
    end: int
    lead_in: str = ""
    """The line before it that asks what it answers, as in an FAQ, or that opens the list in which it stands."""

    @property
    def text(self) -> str:
        quote = self.passage.text[self.start : self.end]
        lines = re.split(r"\n+(?=[ \t]*(?:[-*+•]|\d{1,2}[.)])\s)", quote)
        return "\n".join(map(plain, lines))

    @property
    def in_context(self) -> str:
        topic = topic_of(self.passage, self.lead_in)
        return f"{topic}: {self.text}" if topic else self.text

    def claim(self) -> Claim:
        return Claim(text=self.text, citations=[cite(self.passage, self.start, self.end)])


def sentences_in(passages: Sequence[Evidence]) -> list[Sentence]:
    found = (sentence for passage in passages if not is_table(passage) for sentence in _sentences(passage))
    return list({(sentence.passage.source, sentence.in_context): sentence for sentence in found}.values())


def is_table(passage: Evidence) -> bool:
    return bool(parse_context(passage.header)[1])


def _sentences(passage: Evidence) -> Iterator[Sentence]:
    text, end, lead_in = passage.text, 0, ""
    while first := _START.search(text, end):
        start = first.start(1)
        end = _end_of_sentence(passage, start)
        said = plain(text[start:end])
        if said.startswith("#") or is_row(said) or said in passage.heading.split(" > "):
            lead_in = ""
        elif said.endswith(("?", ":")):
            lead_in = said.rstrip(":")
            if (items := _LIST.match(text, end)) and items.end() - start <= MAX_QUOTED_CHARS:
                yield Sentence(passage, start, items.end())
        else:
            if not is_substantial(said) and text[end : end + 1] == " " and text[end + 1 : end + 2].isalpha():
                end = _end_of_sentence(passage, end + 1)  # A bare "Yes." needs what follows.
            if is_substantial(text[start:end]):
                yield Sentence(passage, start, end, lead_in)
            if text.startswith("\n\n", end):
                lead_in = ""


def _end_of_sentence(passage: Evidence, start: int) -> int:
    """End where the checks do, but keep a line of a log or of settings whole, and cut what is too long to quote."""
    record = _RECORD.match(passage.text, start)
    end = record.end() if record else max(whole_span(passage, start, start + 1)[1], start + 1)
    return cut(passage.text[: start + min(end - start, MAX_QUOTED_CHARS + 1)], start, MAX_QUOTED_CHARS)


def topic_of(place: Evidence | Citation, *more: str) -> str:
    """Return the file's name and the headings above a place, as words. A serial number is left out."""
    name = re.sub(r"\.\w+$", "", place.source.rpartition("/")[2])
    parts = [re.sub(r"[_-]", " ", name) * (not name.isdigit()), place.sheet or "", *place.heading.split(" > "), *more]
    return ", ".join({part.casefold(): part for part in parts if part}.values())


def plain(text: str) -> str:
    """Return the text on one line, without Markdown's emphasis and links."""
    return " ".join(_MARKUP.sub(lambda found: found[1] or "", text).split())
