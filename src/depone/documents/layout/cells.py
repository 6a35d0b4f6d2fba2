"""Correcting where one cell of a line ends and the next begins, by what the lines around it show."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from depone.documents.headers import is_figure
from depone.documents.layout.geometry import Sheet, Word
from depone.documents.layout.phrases import Line, Phrase, attach_signs, is_amount

_NEARBY_LINES = 6
_SAME_EDGE = 0.1
"""In points. A program puts the cells of a column at the very same position, which words of prose rarely hit."""


class _Edges:
    """Where the cells of some lines begin, and where their figures end."""

    def __init__(self, lines: Sequence[Line]) -> None:
        pairs = [pair for line in lines for pair in itertools.pairwise(line.phrases)]
        # Figures that line up after different words were put there. After the same word, they line up by chance.
        figures = Counter(x for x, _ in {place for line in lines for place in _figures_set_apart(line)})
        self.starts = sorted([*(right.left for _, right in pairs), *(x for x in figures if figures[x] > 1)])
        self.figure_ends = sorted(phrase.right for pair in pairs for phrase in pair if is_figure(phrase.text))


def part_tight_cells(lines: Sequence[Line], sheet: Sheet) -> list[Line]:
    """Cut the phrases in which two cells stand as close as words do, where other rows show the edge of a column."""
    parted = list(lines)
    for index, line in enumerate(lines):
        if any(_possible_cuts(phrase, sheet) for phrase in line.phrases):
            edges = _Edges(lines[max(index - _NEARBY_LINES, 0) : index + _NEARBY_LINES + 1])
            parted[index] = Line(attach_signs([each for whole in line.phrases for each in _part(whole, edges, sheet)]))
    return parted


def join_labels(lines: Sequence[Line]) -> list[Line]:
    """Join the pieces of a label that a somewhat wide space has parted, where no other row has a cell."""
    starts = Counter(round(phrase.left) for line in lines for phrase in line.phrases)
    joined = []
    for line in lines:
        label, *rest = line.phrases
        while rest and rest[0].text[0].islower() and starts[round(rest[0].left)] == 1:
            if rest[0].left - label.right > 0.8 * label.size or is_amount(rest[0].text):
                break
            label = label.joined(rest.pop(0))
        joined.append(Line([label, *rest]))
    return joined


def _is_untyped(before: Word, word: Word) -> bool:
    """Whether a word was put in its place with no space typed before it, as the first word of a cell is."""
    is_typed = word.gap == "typed" and word.order == before.order + 1
    return word.starts_run and not is_typed and not word.shift and word.left - before.right > 0.18 * word.size


def _figures_set_apart(line: Line) -> Iterator[tuple[float, str]]:
    """Yield the position of each figure that no typed space precedes, and the word before it."""
    for before, word in itertools.pairwise(line.words):
        if _is_untyped(before, word) and word.text[-1:] not in ".," and is_figure(word.text):
            yield round(word.left, 1), before.text


def _possible_cuts(phrase: Phrase, sheet: Sheet) -> list[int]:
    pairs = list(enumerate(itertools.pairwise(phrase.words), 1))
    if sheet.ocr:
        return [at for at, (before, word) in pairs if is_figure(before.text) and is_figure(word.text)]
    cuts = [at for at, (before, word) in pairs if _is_untyped(before, word) and not before.text.endswith(",")]
    # Some programs type no spaces at all. In their prose, an untyped gap says nothing.
    is_prose = sum(phrase.words[at].text.islower() for at in cuts) > 2
    return [at for at in cuts if is_figure(phrase.words[at].text) and at == len(pairs)] if is_prose else cuts


def _part(phrase: Phrase, edges: _Edges, sheet: Sheet) -> list[Phrase]:
    words = phrase.words
    cuts = [at for at in _possible_cuts(phrase, sheet) if _opens_cell(words[at - 1], words[at], edges, sheet)]
    pieces = [Phrase(words[start:end]) for start, end in itertools.pairwise([0, *cuts, len(words)])] if cuts else []
    return [piece for piece in pieces if piece.text] or [phrase]


def _opens_cell(before: Word, word: Word, edges: _Edges, sheet: Sheet) -> bool:
    if sheet.ocr:
        return _is_near(edges.figure_ends, before.right, word.size / 2)
    if _is_near(edges.starts, word.left):
        return True
    if word.text.endswith(","):
        return False
    if is_figure(before.text):
        return any(map(str.isalnum, word.text)) and _is_near(edges.figure_ends, before.right)
    return before.text[-1:].isalpha() and is_figure(word.text) and _is_near(edges.figure_ends, word.right)


def _is_near(positions: list[float], x: float, slack: float = _SAME_EDGE) -> bool:
    return bisect.bisect(positions, x - slack) < bisect.bisect(positions, x + slack)
