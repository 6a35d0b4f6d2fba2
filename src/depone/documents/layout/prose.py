"""Joining lines into headings, paragraphs and list items."""

import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from depone.documents.blocks import Kind
from depone.documents.headers import is_scale_note
from depone.documents.layout.geometry import UNSPACED, Word
from depone.documents.layout.phrases import BULLET, MARKER, Line

IsWord: TypeAlias = Callable[[str], bool]
"""Tells whether the document uses a word, given in lower case."""

_BROKEN = re.compile(r"([^\W\d_]+)[-‐]$")
_ENDS_IN_HYPHEN = re.compile(r"[^\W\d_][-‐]$")
_LETTERS = re.compile(r"[^\W\d_]+")
_ENDING = re.compile(r"(?:a?tion|sion|ment|ture|ance|ence|ing|tive)s?|ity|ities|ized?|ness|ous|ful|ally|ly")
"""English endings that are not words, so that a hyphen before one can only have broken a word."""
_CONJUNCTION = re.compile(r"(?:and|or|to|und|oder|bzw\.) ")
_MID_SENTENCE = re.compile(r" (?:an?|the|of|in|to|for|from|with|by)$")
_NUMBERING = re.compile(r"\d+((?:\.\d+)*)\.? ")
_MAX_HEADING_CHARS = 160


@dataclass(slots=True)
class Passage:
    kind: Kind
    text: str
    words: list[Word]
    level: int = 0
    """For a heading, a number that is smaller the more prominent the heading is."""


def join_lines(texts: Iterable[str], is_word: IsWord) -> str:
    """Join wrapped lines. A hyphen at a line's end is kept unless it can be shown to have only broken a word."""
    pieces: list[str] = []
    for text in texts:
        last = pieces[-1] if pieces else ""
        if last.endswith("\xad") or _breaks_word(last, text, is_word):
            pieces[-1] = last[:-1]
        elif last and not _runs_on(last, text):
            pieces.append(" ")
        pieces.append(text)
    return "".join(pieces).replace("\xad", "-")


def _breaks_word(last: str, text: str, is_word: IsWord) -> bool:
    head, tail = _BROKEN.search(last[-40:]), _LETTERS.match(text)
    if not head or not tail or not tail[0].islower():
        return False
    if len(head[1]) > 1 and _ENDING.fullmatch(tail[0]):
        return True
    return not is_word(f"{head[1]}-{tail[0]}".lower()) and is_word((head[1] + tail[0]).lower())


def _runs_on(last: str, text: str) -> bool:
    if last[-1] in "-‐‑–—/" and last[-2:-1].strip():
        return not _CONJUNCTION.match(text)  # As in "short- and long-term".
    if last[-1] in "−-" and text[0].isdigit():  # A hyphen that stands alone is a dash, but U+2212 is a sign.
        return last[-1] == "−"
    return bool(UNSPACED.match(last[-1]) and UNSPACED.match(text))


def read_prose(lines: Sequence[Line], margin: float, body_size: float, is_word: IsWord) -> Iterator[Passage]:
    """Read lines that end at `margin` at most, on a page whose usual font size is `body_size`."""
    for group in _paragraphs(lines, margin):
        text = join_lines((line.text for line in group), is_word)
        words = [word for line in group for word in line.words]
        if not all(word.is_link for word in words) and (level := _heading_level(group, text, body_size)):
            yield Passage("heading", text, words, level)
        else:
            yield Passage("item" if _opens_item(group[0]) else "paragraph", text, words)


def join_broken(passages: Iterable[Passage], is_word: IsWord) -> list[Passage]:
    """Join the paragraphs that break off in mid-sentence, as at the foot of a column."""
    joined: list[Passage] = []
    for passage in passages:
        last = joined[-1] if joined else None
        starts_small = passage.text[0].islower() or UNSPACED.match(passage.text)
        may_run_on = passage.kind == "paragraph" and (starts_small or (last and _MID_SENTENCE.search(last.text[-9:])))
        if last and may_run_on and last.kind != "heading" and len(last.text) > 30 and not _has_ended(last.text):
            last.text = join_lines([last.text, passage.text], is_word)
            last.words += passage.words
        else:
            joined.append(passage)
    return joined


def _has_ended(text: str) -> bool:
    return text.rstrip("\"”’')」").endswith((".", ":", ";", "!", "?", "。", "：", "！", "？", "; and", "; or"))


def _paragraphs(lines: Sequence[Line], margin: float) -> Iterator[list[Line]]:
    pairs = list(itertools.pairwise(lines))
    pitches = [(below.baseline - above.baseline) / below.size for above, below in pairs if below.text[0].islower()]
    pitch = min(statistics.median_low(pitches), 2.6) if pitches else 1.3
    group = list(lines[:1])
    for _, line in pairs:
        if _continues(group, line, margin, max(pitch, 1.15)):
            group.append(line)
        else:
            yield group
            group = [line]
    if group:
        yield group


def _continues(group: list[Line], line: Line, margin: float, pitch: float) -> bool:
    last, size = group[-1], line.size
    if abs(last.size - size) > 0.12 * size or line.baseline - last.baseline > (pitch + 0.3) * size:
        return False
    if line.left > last.right or line.right < last.left or BULLET.match(line.text):
        return False
    has_ended = _has_ended(last.text)
    if (line.text[0].islower() or _ENDS_IN_HYPHEN.search(last.text[-2:])) and not has_ended and not _opens_item(line):
        return True
    if len(last.phrases) > 1 and len(line.phrases) > 1:
        return False
    first = line.words[0]
    next_word = size if UNSPACED.match(first.text) else first.right - first.left
    is_full = last.right + next_word + 2 * size > margin and last.right - last.left > 10 * size
    if not is_full or (last.bold != line.bold and last.words[-1].bold != first.bold):
        return False
    if _opens_item(line) and (has_ended or (_opens_item(group[0]) and abs(line.left - group[0].left) < size)):
        return False
    is_indented = line.left > last.left + 0.8 * size and not (len(group) == 1 and _opens_item(last))
    return not (has_ended and is_indented)


def _opens_item(line: Line) -> bool:
    marker, _, rest = line.text.partition(" ")
    return bool(BULLET.match(marker) or (rest and MARKER.fullmatch(marker)))


def _heading_level(group: list[Line], text: str, body_size: float) -> int:
    """Return 0 for ordinary text. Levels come from the look of the text alone, so that pages agree on them."""
    size = group[0].size
    is_large = size > 1.15 * body_size
    if len(text) > _MAX_HEADING_CHARS or len(group) > 3 or not _LETTERS.search(text) or BULLET.match(text):
        return 0
    is_bold = all(line.bold for line in group)
    is_italic = len(text) < 80 and text[-1] not in ".:" and all(word.italic for word in group[0].words)
    if not is_large and not ((is_bold or is_italic) and size > 0.85 * body_size):
        return 0
    is_sentence = text.endswith((".", ",", ";", ":", "。")) and (text.count(" ") > 7 or not is_bold)
    if is_sentence or text[0].islower() or text[0] + text[-1] == "()" or (is_scale_note(text) and len(text) < 20):
        return 0
    numbering = _NUMBERING.match(text)
    depth = min(numbering[1].count("."), 3) if numbering else 4
    return 20 * max(200 - round(size), 0) + 10 * (not is_bold) + 5 * (not text.isupper()) + depth + 1
