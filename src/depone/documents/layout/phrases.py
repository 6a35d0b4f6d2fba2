"""Joining words into phrases, which no wide gap divides, and phrases into lines."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from depone.documents.blocks import superscript
from depone.documents.headers import is_figure
from depone.documents.layout.geometry import RIGHT_TO_LEFT, UNSPACED, Sheet, Word

BULLET = re.compile(r"[•◦▪▫■□●○◆◇►▶➢➤✓✔‣⁃∙·§☐☒☑]")
MARKER = re.compile(
    rf"{BULLET.pattern}|[-–—*†‡o]|\(?(?:\d{{1,3}}|[a-zA-Z]|[ivxIVX]{{1,5}})[.)]|\d\d?(?:\.\d\d?)+\.?|\[\d+\]|\^\{{.*\}}"
)
"""What opens a list item, a numbered clause or a footnote."""
NIL = re.compile(r"\W{0,2}[-–—−]+ ?%?|n/?[am]|n\.[am]\.|\*+", re.IGNORECASE)
"""What stands in a table in place of a figure."""

_CURRENCY = re.compile(r"\(?[A-Z]{0,3}[$€£¥₹]\(?")
_CLOSER = re.compile(r"\)|%|\) ?%|% ?\)")
_NUMBER = re.compile(r"[-+−–($€£¥]*\d[\d.,]*[)%]*|[–—]")
_FOOTNOTE_MARK = re.compile(r"(?:\((?:\d\d?|[a-z])\),?)+")
_WIDEST_SPACE = 0.38
_WIDE_GAP = 0.8


class Phrase:
    """Words on one baseline that belong together: a line of a paragraph, or one line of a cell."""

    __slots__ = ("baseline", "bold", "first", "last", "left", "right", "size", "text", "words")

    def __init__(self, words: list[Word], text: str | None = None) -> None:
        self.words = words
        self.text = _spell(words) if text is None else text
        self.left, self.right = words[0].left, max(word.right for word in words)
        main = [word for word in words if not word.shift] or words
        longest = max(main, key=lambda word: len(word.text))
        self.baseline, self.size = longest.baseline, longest.size
        self.bold = longest.bold and all(word.bold for word in main if word.text[-1:].isalpha())
        self.first, self.last = min(word.order for word in main), max(word.order for word in main)

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    def overlaps(self, other: Phrase) -> bool:
        return self.left < other.right and other.left < self.right

    def joined(self, other: Phrase, separator: str = " ") -> Phrase:
        return Phrase(self.words + other.words, self.text + separator + other.text)


class Line:
    """The phrases on one baseline of a column of text, from left to right."""

    __slots__ = ("baseline", "left", "phrases", "right", "size")

    def __init__(self, phrases: list[Phrase]) -> None:
        self.phrases = phrases
        longest = max(phrases, key=lambda phrase: len(phrase.text))
        self.baseline, self.size = longest.baseline, longest.size
        self.left, self.right = phrases[0].left, max(phrase.right for phrase in phrases)

    @property
    def text(self) -> str:
        texts = [phrase.text for phrase in self.phrases]
        return " ".join(reversed(texts) if _reads_right_to_left(texts) else texts)

    @property
    def bold(self) -> bool:
        return all(phrase.bold for phrase in self.phrases)

    @property
    def words(self) -> list[Word]:
        return [word for phrase in self.phrases for word in phrase.words]


def find_phrases(sheet: Sheet) -> list[Phrase]:
    _attach_raised_words(sheet.words)
    stretched = _stretched_words(sheet.words)
    runs = (run for words in _baselines(sheet.words) for run in _split(words, sheet, stretched))
    return [phrase for phrase in map(Phrase, runs) if phrase.text]


def find_lines(phrases: Iterable[Phrase]) -> list[Line]:
    groups: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.baseline):
        top = groups[-1][0] if groups else None
        if top and phrase.baseline - top.baseline < 0.4 * min(phrase.size, top.size) + 0.05 * phrase.size:
            groups[-1].append(phrase)
        else:
            groups.append([phrase])
    return [Line(attach_signs(sorted(group, key=lambda phrase: phrase.left))) for group in groups]


def is_amount(text: str) -> bool:
    return is_figure(text) or NIL.fullmatch(text) is not None


def _baselines(words: Iterable[Word]) -> Iterator[list[Word]]:
    group: list[Word] = []
    for word in sorted(words, key=lambda word: word.baseline):
        if group and word.baseline - group[0].baseline > 0.2 * min(word.size, group[0].size):
            yield sorted(group, key=lambda word: word.left)
            group = []
        group.append(word)
    if group:
        yield sorted(group, key=lambda word: word.left)


def _attach_raised_words(words: list[Word]) -> None:
    """Mark superscripts and subscripts, and move them to the baseline of the word that they touch.

    Position decides and not the order of drawing, because browsers draw them after the rest of the page.
    """
    lines = list(_baselines(words))
    levels = [line[0].baseline for line in lines]
    lefts = [[word.left for word in line] for line in lines]
    largest = [max(word.size for word in line) for line in lines]
    moves: list[tuple[Word, Word]] = []
    for number, line in enumerate(lines):
        reach = 1.5 * largest[number]
        low, high = (bisect.bisect(levels, levels[number] + offset) for offset in (-0.55 * reach, 0.8 * reach))
        hosts: dict[int, Word] = {}
        for other, (index, word) in itertools.product(range(low, high), enumerate(line)):
            if index not in hosts and word.size < (0.92 if other == number else 1.1) * largest[other]:
                at = bisect.bisect(lefts[other], word.left)
                beside = (each for each in lines[other][max(at - 2, 0) : at + 1] if each is not word)
                if host := next((each for each in beside if _hosts(each, word)), None):
                    hosts[index] = host
        for index, (before, word) in enumerate(itertools.pairwise(line), 1) if hosts else ():
            follows = word.left - before.right < 0.6 * word.size and abs(word.size - before.size) < 0.1
            if follows and index - 1 in hosts:  # A mark can be several words long, as in "(1) (2)".
                hosts.setdefault(index, hosts[index - 1])
        moves += [(line[index], host) for index, host in hosts.items()]
    for word, host, is_above in [
        (word, host, word.baseline < host.baseline + 0.05 * host.size) for word, host in moves
    ]:
        if not _CURRENCY.fullmatch(word.text) and not BULLET.fullmatch(word.text):
            word.shift = "up" if is_above else "down"
        word.baseline = host.baseline


def _hosts(host: Word, word: Word) -> bool:
    rise, ratio = (host.baseline - word.baseline) / host.size, word.size / host.size
    after, before = (word.left - host.right) / host.size, (host.left - word.right) / host.size
    if 0.92 <= ratio < 1.1:  # Some producers raise a mark without making it smaller.
        return 0.15 < rise < 0.6 and abs(after) < 0.1 and len(word.text) < 5 and len(host.text) > 1
    if not 0.4 < ratio < 0.92:
        return False
    if _FOOTNOTE_MARK.fullmatch(word.text) and -0.05 < rise < 0.7 and -0.3 < after < 1.2:
        return True
    is_raised = 0.1 < rise < 0.7 and (-0.3 < after < 0.5 or -0.1 < before < 0.5)
    return is_raised or (-0.55 < rise < -0.08 and -0.3 < after < 0.15)


def _stretched_words(words: list[Word]) -> set[Word]:
    """Return the words that follow a gap in justified prose. Such gaps can be as wide as those of a table."""
    lines: list[list[Word]] = []
    for word in words:
        if not lines or abs(word.baseline - lines[-1][-1].baseline) > 1 or word.left < lines[-1][-1].left:
            lines.append([])
        lines[-1].append(word)
    paragraphs: list[list[list[Word]]] = []
    for line in lines:
        if not paragraphs or abs(line[-1].right - paragraphs[-1][-1][-1].right) > line[-1].size / 4:
            paragraphs.append([])
        paragraphs[-1].append(line)
    stretched: set[Word] = set()
    for paragraph in paragraphs:
        spaces = [[gap for gap in _gaps(line) if gap > 0.18] for line in paragraph]
        if len(paragraph) > 1 and any(len(gaps) > 1 and max(gaps) < _WIDE_GAP for gaps in spaces):
            for line, gaps in zip(paragraph, spaces, strict=True):
                is_even = gaps and max(gaps) < 1.5 * min(gaps)
                if is_even and 2 * sum(bool(_NUMBER.fullmatch(word.text)) for word in line) < len(line):
                    stretched.update(line[1:])
                elif len(gaps) > 3 and max(gaps[1:]) < 1.3 and line[1].text.isalpha():
                    stretched.update(line[2:])  # Its first word may be a marker, or a cell of its own.
    return stretched


def _gaps(words: Sequence[Word]) -> list[float]:
    return [(right.left - left.right) / max(left.size, right.size) for left, right in itertools.pairwise(words)]


def _split(words: list[Word], sheet: Sheet, stretched: set[Word]) -> Iterator[list[Word]]:
    """Cut the words of one baseline wherever they may belong to different cells or columns."""
    gaps = _gaps(words)
    start = 0
    for index, gap in enumerate(gaps):
        left, right = words[index], words[index + 1]
        if gap < 0.18 and right.gap != "leader":
            continue
        is_typed = right.gap == "typed" and right.order == left.order + 1
        if right.gap == "leader" or sheet.vertical.crossing(left.right, right.left, left.baseline - left.size / 3):
            apart = True
        elif right in stretched:
            apart = False
        elif gap > _WIDE_GAP:
            apart = not _is_justified(words, gaps, index)
        elif right.shift or _is_monospaced(left, gap):
            apart = False
        elif _NUMBER.fullmatch(left.text) and _NUMBER.fullmatch(right.text) and not left.text.endswith(","):
            apart = gap > (0.6 if re.match(r"\d{3}(?!\d)", right.text) and is_typed else _WIDEST_SPACE)
        elif _CURRENCY.fullmatch(right.text) and index + 2 < len(words) and not _CURRENCY.fullmatch(words[-1].text):
            apart = all(_NUMBER.fullmatch(word.text) or word.text == "%" for word in (left, words[index + 2]))
        else:
            apart = gap > _WIDEST_SPACE and right.starts_run and not is_typed and not _is_justified(words, gaps, index)
        if apart:
            yield words[start : index + 1]
            start = index + 1
    yield words[start:]


def _is_monospaced(word: Word, gap: float) -> bool:
    """Whether a gap is one space of a typewriter font, as wide as each character of the word before it."""
    return 0.5 < gap < 0.65 and abs((word.right - word.left) / word.size - gap * len(word.text)) < 0.02


def _is_justified(words: Sequence[Word], gaps: Sequence[float], index: int) -> bool:
    """Whether a wide gap is one of several equal ones, as in a line of prose that was stretched to the margin."""
    if words[index + 1].order != words[index].order + 1:
        return False
    near = range(max(index - 2, 0), min(index + 3, len(gaps)))
    equal = [at for at in near if abs(gaps[at] - gaps[index]) < 0.06 * gaps[index]]
    return gaps[index] < 3 and len(equal) >= 2 and sum(words[at + 1].text.islower() for at in equal) >= 2


def attach_signs(phrases: list[Phrase]) -> list[Phrase]:
    """Join "$", ")" and "%" to their figures, and the marker of a list item to its text."""
    joined = phrases[:1]
    for phrase in phrases[1:]:
        last = joined[-1]
        if _is_one_figure(last, phrase):
            joined[-1] = last.joined(phrase, "")
        elif BULLET.fullmatch(last.text) and phrase.left - last.right < 4 * phrase.size and not is_amount(phrase.text):
            joined[-1] = last.joined(phrase)
        else:
            joined.append(phrase)
    if len(joined) == 2 and MARKER.fullmatch(joined[0].text) and not is_amount(joined[1].text):
        return [joined[0].joined(joined[1])]
    return joined


def _is_one_figure(left: Phrase, right: Phrase) -> bool:
    if _CURRENCY.fullmatch(left.text):
        return is_amount(right.text) or right.text[0].isdigit()
    closes = _CLOSER.fullmatch(right.text) and (is_amount(left.text) or right.text[0] == ")")
    return right.left - left.right < 1.2 * right.size and bool(closes or all(word.shift for word in right.words))


def _reads_right_to_left(texts: Sequence[str]) -> bool:
    return 2 * sum(bool(RIGHT_TO_LEFT.search(text)) for text in texts) > sum(text[:1].isalpha() for text in texts)


def _spell(words: list[Word]) -> str:
    if _reads_right_to_left([word.text for word in words]):
        # Numbers and Latin words keep their own order within such a line.
        runs = [(bool(key), list(run)) for key, run in itertools.groupby(words, _has_right_to_left)]
        words = [word for is_reversed, run in reversed(runs) for word in (reversed(run) if is_reversed else run)]
    text = ""
    before: Word | None = None
    for shift, run in itertools.groupby(words, lambda word: word.shift):
        piece = ""
        for word in run:
            piece += " " * (before is not None and _is_spaced(before, word)) + word.text
            before = word
        if shift == "up" and piece.strip():
            piece = superscript(piece.lstrip() if text else piece)
        elif shift == "down" and text[-1:].isdigit():
            piece = f"_{{{piece.strip()}}}"
        text += piece
    return " ".join(text.split())


def _has_right_to_left(word: Word) -> bool:
    return RIGHT_TO_LEFT.search(word.text) is not None


def _is_spaced(left: Word, right: Word) -> bool:
    gap = max(right.left - left.right, left.left - right.right) / max(left.size, right.size)
    follows = right.order == left.order + 1
    if follows and right.gap == "typed":
        return True
    if unspaced := bool(UNSPACED.match(left.text[-1:])) + bool(UNSPACED.match(right.text)):
        return gap > (0.2 if unspaced == 1 else 0.6)
    if left.text[-1:].isdigit() and right.text[:1].isdigit() and not right.shift:
        # Digits that differ in size, or overlap, are not one number.
        return gap > 0.15 or gap < -0.3 or abs(left.size - right.size) > 0.1 * left.size
    return gap > (0.08 if follows and right.gap == "inferred" else 0.15) or gap < -0.5
