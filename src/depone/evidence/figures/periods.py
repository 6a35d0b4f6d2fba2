"""Which year a sentence gives each of its figures. A figure gets none unless the wording is plain."""

import itertools
import re
from collections.abc import Iterable

from depone.evidence.figures.model import Figure

_BREAK = re.compile(
    r"(?i)[;]|[,.]\s|\b(?:and|or|but|from|to|versus|vs|than|against|compared|over|while|whereas|since|until|after"
    r"|before|above|below|up|down|und|von|gegenüber|nach|als|et|contre|which|that|when)\b"
)
_LEADS_TO_YEAR = re.compile(
    r"(?i)\s*(?:\(|(?:[a-z]+\s){0,2}(?:in|for|at|as of|as at|during|on|by|im|zum|en|pour|au)\s)"
)
_RELATIVE = re.compile(
    r"(?i)\b(?:earlier|prior|previous\w*|preceding|before|last year|ago|later|following|next|beginning|start\w*|open\w+"
    r"|began|entered|vorjahr\w*|zuvor|précédente?|auparavant|plus tôt)\b|上年|去年|同期"
)
_COMPARES = re.compile(
    r"(?i)\b(?:from|versus|vs|than|against|compared?s?|after|following|having|unlike|von|gegenüber|nach|contre)\b|[较比从由]"
)
_AS_BASE = re.compile(
    r"(?i)(?:\b(?:from|than|compared (?:to|with)|versus|vs\.?|over|on|against|relative to|since|above|below"
    r"|gegenüber|als|par rapport à)|[较比])\s*(?:(?:in|the|that|of|at|fiscal|year|end|it|was|dem|jahr|[qh][1-4])\s+)*$"
)
_LIST = re.compile(r"(?i)[\s,/–-]*(?:(?:and|to|or|und|bis|et|à|through|[和与至年])\s*)*(?:(?:in|fiscal|year)\s+)*")
_NEW_CLAUSE = re.compile(
    r"(?i)[;—)]|[,.]\s|\b(?:and|but|while|whereas|as(?! of| at)|so|because|although|though|before|then|und|et)\b"
)
_SUBORDINATE = re.compile(r"(?i)\b(?:which|that|since|until|despite|although|though|before|above|below|behind|ahead)\b")
_WORD = re.compile(r"[^\W\d]+")
_RESPECTIVELY = re.compile(r"(?i)respective|\bbzw\b|beziehungsweise|分别")


def is_respective(text: str) -> bool:
    return _RESPECTIVELY.search(text) is not None


def years_of_figures(text: str, figures: list[Figure]) -> dict[Figure, frozenset[int]]:
    """Return the years that the text gives to each quantity. There are several if it names them together."""
    dated = [figure for figure in figures if figure.years]
    amounts = [figure for figure in figures if figure.kind == "quantity" and not figure.optional and not figure.name]
    if not dated or not amounts:
        return {}
    if is_respective(text):
        return _in_order(text, amounts, dated)
    bound: dict[Figure, frozenset[int]] = {}
    used: set[Figure] = set()
    for index, figure in enumerate(amounts):
        start = amounts[index - 1].end if index else 0
        end = amounts[index + 1].start if index + 1 < len(amounts) else len(text)
        following = [date for date in dated if figure.end <= date.start < end]
        preceding = [date for date in dated if start <= date.start < figure.start and date not in used]
        tail = text[figure.end : following[0].start if following else end]
        if _RELATIVE.search(_BREAK.split(tail)[0]) or _RELATIVE.search(_BREAK.split(text[start : figure.start])[-1]):
            continue
        # In "5 (2021: 4)", the year belongs to the figure that shares its brackets.
        is_next_figures = "(" in tail and end < len(text) and ")" not in text[figure.end + tail.rfind("(") : end]
        is_near = _LEADS_TO_YEAR.match(tail) and not _BREAK.search(tail) and len(tail.split()) <= 8
        if following and is_near and not is_next_figures:
            dates = _listed_with(text, following)
            used.update(dates)
        elif preceding and not _COMPARES.search(text, preceding[-1].end, figure.start):
            is_relative = not index and _RELATIVE.search(text, 0, figure.start)
            dates = preceding if not is_relative and _introduces(text, start, preceding[-1], figure) else []
            if all(is_base(text, date) for date in dates) and figure.role in ("to", "by"):
                dates = []
        elif len(amounts) == 1 and not any(words.search(text) for words in (_RELATIVE, _COMPARES, _SUBORDINATE)):
            dates = [date for date in dated if not is_base(text, date)]
        else:
            dates = []
        if dates:
            bound[figure] = frozenset(year for date in dates for year in date.years)
    return bound


def _introduces(text: str, start: int, date: Figure, figure: Figure) -> bool:
    """Whether a date plainly belongs to the figure after it. `start` is where the previous figure ends."""
    lead, gap = text[start : date.start], text[date.end : figure.start]
    if re.fullmatch(r"(?:(?:['’]s|\)?:)(?:\s+\w+){0,2})?\s*", gap):
        return True
    if start and not _NEW_CLAUSE.search(lead) and "(" not in lead:
        return False
    lead = _NEW_CLAUSE.split(lead)[-1]
    if is_base(text, date) or _COMPARES.search(lead) or _SUBORDINATE.search(lead):
        return False
    is_opening = re.match(r"(?i)\s*\(?(?:in|for|at|as|on|during|by|im|zum|en|au)\b", lead)
    return not _NEW_CLAUSE.search(gap.removeprefix(",") if is_opening else gap.removeprefix("):"))


def without_labels(text: str, labels: Iterable[str]) -> str:
    """Mask the words that a text takes from a label, so that "profit after tax" is not read as a comparison."""
    pairs = {pair for label in labels for pair in itertools.pairwise(_WORD.findall(label.lower()))}
    masked = list(text)
    for first, second in itertools.pairwise(_WORD.finditer(text)):
        if (first[0].lower(), second[0].lower()) in pairs and not text[first.end() : second.start()].strip(" ,-/()"):
            masked[first.start() : second.end()] = "x" * (second.end() - first.start())
    return "".join(masked)


def is_base(text: str, date: Figure) -> bool:
    """Whether a year is the one that something is compared with, as in "up from 2021"."""
    return _AS_BASE.search(text[max(date.start - 50, 0) : date.start]) is not None


def _listed_with(text: str, dates: list[Figure]) -> list[Figure]:
    """Return the first date, and those that are listed with it, as in "in 2021 and 2022"."""
    count = 1
    while count < len(dates) and _LIST.fullmatch(text, dates[count - 1].end, dates[count].start):
        count += 1
    is_next_clause = count > 1 and re.match(r"(?i):|,? (?:it|they|was|were)\b", text[dates[count - 1].end :])
    return dates[: count - bool(is_next_clause)]


def _in_order(text: str, amounts: list[Figure], dated: list[Figure]) -> dict[Figure, frozenset[int]]:
    """Pair a list of figures with a list of years, if the sentence has one list of each and they are equally long."""
    listed = _listed_with(text, dated)
    runs: list[list[Figure]] = []
    for figure in amounts:
        if runs and _LIST.fullmatch(text, runs[-1][-1].end, figure.start):
            runs[-1].append(figure)
        else:
            runs.append([figure])
    if len(listed) < 2 or len(listed) < len(dated):
        return {}
    pairs = (zip(run, listed, strict=True) for run in runs if len(run) == len(listed))
    return {figure: frozenset(date.years) for pair in pairs for figure, date in pair}
