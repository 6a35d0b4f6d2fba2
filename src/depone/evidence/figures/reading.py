"""Finding the figures in a text: quantities, years and dates, as opposed to the digits in names."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from depone.evidence.figures import numerals, wording
from depone.evidence.figures.dates import dates_in
from depone.evidence.figures.model import PERCENT, Figure, Moment, Quantity, Unit
from depone.evidence.figures.numerals import Style
from depone.evidence.figures.units import currency_before, scale_at, units_at

_SAME_LENGTH = str.maketrans("０１２３４５６７８９．−‑‐（）＄*`", "0123456789.---()$  ")
_NO_FIGURES = re.compile(
    r"https?://\S+|[\w.+-]{1,64}@\w[\w.-]+|(?<![\w.-])[\w-]{1,80}\.(?:pdf|docx?|xlsx?|pptx?|csv|txt|md|html?|json|log)\b"
    r"|(?<!10)(?<!\bm)[\^_]\{[^{}]{0,12}\}|\[\^?\d{1,3}\]"
)
LOCATOR = re.compile(
    r"(?i)(?:pages?|pp?|sections?|sec|§+|notes?|items?|forms?|tables?|fig|figures?|clauses?|articles?|art|rules?"
    r"|chapters?|paragraphs?|para|rows?|lines?|columns?|exhibits?|appendix|annex|schedules?|parts?|slides?|footnotes?"
    r"|steps?|seiten?|abschnitt|absatz|abs|artikel|kapitel|tabelle|ziffer|tableau|chapitre|第)"
)
"""Words whose number says where something stands, and so need not be in the quote."""
_LABEL = re.compile(r"(?i)version|release|build|tier|level|phase|stage|type|class|grade|series|no|nr|#")
_NOT_NAMES = re.compile(
    r"(?i)a|an|the|in|on|at|of|by|to|for|from|with|and|or|but|all|only|just|some|about|around|over|under|nearly|almost"
    r"|roughly|approximately|another|its|these|those|between|after|before|within|since|total|exactly|up|down|was|is"
)
_WORD_BEFORE = re.compile(r"(?:(?<![\w&])([^\W\d][\w&]*)(\.?)[ \u00a0]|([§#第]+) ?)$")
_NOUN = re.compile(
    r"\s(?:(?:new(?: [a-z]+[^s\W])?|full-time|more|other|additional|[a-z]{3,}ed)\s)?"
    r"([a-z]{2,}[a-hj-rtv-z]s|people|staff)\b"
)
_NOT_NOUNS = re.compile(
    "does|times|points|means|remains|includes|exceeds|equals|represents|reflects|compares|shows|says|states|towards"
    "|perhaps|whereas|dans|sans|vers|mais|depuis"
)
_BEFORE_UNIT = re.compile(
    r"(?i)[\s-]{0,2}(?:(?:business|working|calendar|trading|consecutive|full|fiscal|more|additional|whole|metric|of|de)"
    r"[\s-]|d['’])?"
)
_SIGN = re.compile(
    r"(?i)(?:(?<![A-Za-z\d_%)\]+/-])(?:(?P<minus>[-–])|\+)|\b(?P<word>minus|negative|moins)\s|(?P<zh>负|零下))$"
)
_CLOSES = re.compile(r"\s?[^\W\d]{0,10}\.?\s?\)")
_PER = re.compile(r"/|\s(?:per|an?|each|pro|par)\s")
_NOT_A_RATE = re.compile(r"[\s-](?:earlier|ago|later|before|after|prior)")
_POWER = re.compile(r"\s?[×x·]\s?10(?:\^\{?([-+]?\d\d?)\}?|([⁻⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3}))")
_RANGE = re.compile(r"(?i)\s*(?:[-–—~至到]|to|and|or|bis|und|à|et|,|, and|±|vs\.?)\s*")
_COUNTS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "seven": 7, "nine": 9}
_PARTS = {"third": 3, "quarter": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}
_FRACTIONS = re.compile(
    rf"(?i)\b(?:(?P<count>{'|'.join(_COUNTS)})[ -](?P<part>{'|'.join(_PARTS)})s?(?= of\b)|half)\b(?!-)"
)


@functools.lru_cache(maxsize=4_096)
def years_in(text: str) -> frozenset[int]:
    """Return the years that a text names, alone or in dates."""
    figures = read_figures(text) if re.search(r"\d", text) else []
    return frozenset(year for figure in figures for year in figure.years)


def read_figures(text: str, style: Style | None = None, *, spaces_group: bool = True) -> list[Figure]:
    """Return a text's figures in order. `spaces_group` says whether "1 200" is one number."""
    style = style or numerals.style_of(text)
    plain = _NO_FIGURES.sub(lambda match: " " * len(match[0]), text.translate(_SAME_LENGTH))
    figures: list[Figure] = []
    taken = bytearray(len(text))

    def add(figure: Figure) -> None:
        figures.append(figure)
        taken[figure.start : figure.end] = b"\1" * (figure.end - figure.start)

    for date in dates_in(plain, style.language):
        if not any(taken[date.start : date.end]):
            add(date)
    # Dates are blanked, so that in "5 March 200 people came" nothing is taken for part of the number.
    undated = "".join("\0" if is_taken else char for char, is_taken in zip(plain, taken, strict=True))
    pattern = numerals.SPACED_DIGITS if spaces_group else numerals.DIGITS
    for match in pattern.finditer(undated):
        if not taken[match.start()]:
            for figure in _from_digits(undated, match, style):
                add(figure)
    for figure in _from_words(undated, style):
        if not any(taken[figure.start : figure.end]):
            add(figure)
    figures.sort(key=lambda figure: figure.start)
    quantities = [figure for figure in figures if figure.kind == "quantity"]
    _share_units(plain, quantities)
    for previous, figure in zip([None, *quantities], quantities, strict=False):
        before = plain[previous.end if previous else 0 : figure.start]
        wording.describe(figure, before, plain[figure.end : figure.end + 60], previous)
    for figure in figures:
        figure.text = text[figure.start : figure.end]
    return figures


def _from_digits(text: str, match: re.Match[str], style: Style) -> Iterator[Figure]:
    start, end = match.span()
    values = numerals.values_of(match[0], style.decimal_marks)
    if not values and "," in match[0] and len(match[0]) < 200:  # a list, such as the cells in "2024,120,300"
        for part in re.compile(r"[^,]+").finditer(text, start, end):
            yield from _from_digits(text, part, style)
        return
    figure = _quantity(text, start, end, values, style) if values else Figure("", start, end, "name")
    is_bare = (figure.start, figure.end) == (start, end) and not any(
        each.unit or each.scale for each in figure.readings
    )
    before, after = text[max(figure.start - 40, 0) : figure.start], text[figure.end : figure.end + 40]
    is_whole = bool(values) and match[0].isdigit()
    if re.search(r"[A-Za-z_]$", before) or (re.search(r"[A-Z][A-Za-z]*-$|[a-z]-$", before) and is_bare):
        is_year = is_whole and 1900 <= values[0] <= 2100 and re.search(r"(?i)(?:mid|early|late|end|pre|post)-$", before)
        figure.kind = "year" if is_year else "name"
    elif re.fullmatch(r"(?:1\d|20)\d0s", text[start : figure.end]):  # a decade
        figure.kind = "name"
    elif is_bare and re.match(r"(?:st|nd|rd|th|er|e|ème)\b", after):
        figure.optional = True
    elif is_bare and re.match(r"(?!x\b)[A-Za-z_]|-[A-Z]{1,2}\b|\([a-z]\)", after):
        figure.kind = "name"
    elif is_whole and len(match[0]) == 4 and 1800 <= values[0] <= 2100 and (is_bare or _is_year(text, figure, start)):
        figure = Figure("", start, end, "year", (Quantity(values[0]),), noun=figure.noun)
    elif is_bare and not re.search(r"[, ]\d{3}", match[0]):
        _find_name(figure, before)
    if figure.kind == "year":
        figure.moments = (Moment(int(values[0])),)
    elif figure.kind == "name":
        figure.readings = tuple(map(Quantity, values))
        figure.start -= len(re.search(r"[A-Za-z_-]*$", before)[0])  # type: ignore[index]
        figure.end += len(re.match(r"-?[A-Za-z_]*", after)[0].rstrip("-"))  # type: ignore[index]
    yield figure


def _is_year(text: str, figure: Figure, start: int) -> bool:
    """A year may have a unit or brackets beside it, as in "2019 $m", "the 2019 quarter" and "(2019)"."""
    unit = figure.readings[0].unit
    if "$" in text[figure.start : start] or text[figure.start : start].strip("(-– ") or figure.readings[0].scale:
        return False
    written = text[start + 4 : figure.end]
    is_label = written.strip().istitle() and unit is not None and not unit.currencies  # "In 2018 Percent of sales"
    words = ("year", "quarter", "fiscal year", "second", "年")
    return not unit or is_label or written in (" $", " %", " £") or written.strip().lower() in words


def _find_name(figure: Figure, before: str) -> None:
    """Take a number for part of a name after a word such as "Section", or after a capitalised one."""
    if not (match := _WORD_BEFORE.search(before)):
        return
    word = match[1] or match[3]
    if match[2] and word.lower() not in ("p", "pp", "no", "nr", "fig", "art", "sec", "abs", "para"):
        return
    opens_sentence = not before[: match.start()].strip() or before[: match.start()].rstrip()[-1] in ".!?:"
    is_capitalised = not word.islower() and not _NOT_NAMES.fullmatch(word) and word.isascii()
    if LOCATOR.fullmatch(word) or (_LABEL.fullmatch(word) and not figure.noun):
        figure.kind, figure.name = "name", word.lower()
    elif is_capitalised and not (opens_sentence and figure.noun and word.istitle()):
        figure.name = word.lower()


def _from_words(text: str, style: Style) -> Iterator[Figure]:
    for match in _FRACTIONS.finditer(text):
        share = Decimal(_COUNTS[match["count"].lower()]) / _PARTS[match["part"].lower()] if match["part"] else None
        percent = round(100 * (share or Decimal("0.5")))
        if scale := scale_at(text, match.end() + 2) if text.startswith(" a ", match.end()) else None:
            yield _quantity(text, match.start(), match.end() + 2, [Decimal(percent) / 100], style)
        if not scale:
            yield Figure("", *match.span(), readings=(Quantity(Decimal(percent), 0, PERCENT),), optional=True)
    for match in re.finditer(r"(?i)\b(?:a|eine)(?= (?:m|b|tr)illi)", text):
        yield _quantity(text, *match.span(), [Decimal(1)], style)
    for match in re.finditer(r"(?i)\bdozen\b", text):
        yield Figure("", *match.span(), readings=(Quantity(Decimal(12)),), optional=True)
    for start, end, value, is_ordinal in numerals.spelt_numbers(text, style.language):
        if is_ordinal:
            yield Figure("", start, end, readings=(Quantity(value),), optional=True)
            continue
        if text.startswith(f" ({value})", end):  # In "thirty (30) days", the digits have the unit.
            continue
        if text.startswith(" and a half", end):
            value, end = value + Decimal("0.5"), end + len(" and a half")
        figure = _quantity(text, start, end, [value], style)
        is_measured = figure.readings[0].unit is not None or figure.readings[0].scale > 0
        # Small numbers in words mostly count things that the sentence itself lists, or are articles and pronouns.
        is_idiom = value <= 3 or not text[start].isascii() or re.fullmatch("hundred|thousand|cent", text[start:end])
        figure.optional = (value == 1 and not figure.readings[0].scale) or (bool(is_idiom) and not is_measured)
        yield figure


def _quantity(text: str, start: int, end: int, values: list[Decimal], style: Style) -> Figure:
    """Read the sign, currency, scale and unit that stand around a number."""
    figure = Figure("", start, end)
    opened = _take_sign(text, figure)
    currency, at = currency_before(text, len(text[: figure.start].rstrip(" \u00a0\u202f")))
    ends_another = style.language not in ("", "en") and re.search(r"\d ?$", text[max(at - 2, 0) : at])  # "5 € 6 €"
    # The bracket opens an aside in "5 million USD (2021: 4 million USD)", and a negative amount in "USD (5)".
    is_aside = opened and text[at : at + 1].isalpha() and not _CLOSES.match(text, end)
    if currency and figure.start - at < 10 and not ends_another and not is_aside:
        figure.start = at
        opened = _take_sign(text, figure) or opened
    else:
        currency = None
    if text[end : end + 1] in ("¼", "½", "¾"):
        values, figure.end = [value + Decimal(str(unicodedata.numeric(text[end]))) for value in values], end + 1
    elif power := _POWER.match(text, end):
        exponent = int(power[1] or power[2].translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")).rstrip("-") or 0)
        values, figure.end = [value.scaleb(exponent) for value in values], power.end()
    if opened and text.startswith(")", figure.end):
        figure.bracketed, figure.end = True, figure.end + 1
    if text.endswith("百分之", 0, start):
        figure.start, currency = start - 3, PERCENT
    suffixes, figure.end = _suffixes(text, figure.end, currency, style)
    figure.readings = tuple(Quantity(value, scale, unit) for scale, unit in suffixes for value in values)
    if opened and not figure.bracketed:
        if closing := re.match(r" ?\)", text[figure.end : figure.end + 2]):
            figure.bracketed, figure.end = True, figure.end + closing.end()
        elif text[figure.start] == "(":
            figure.start += 1
    if figure.bracketed and not any(unit or scale for scale, unit in suffixes):
        figure.optional = len(text[start:end]) == 1  # the number of a footnote, or of an item in a list
    if per := _PER.match(text, figure.end):
        units, unit_end = units_at(text, per.end())
        figure.per = units[0] if units and not _NOT_A_RATE.match(text, unit_end) else None
    if not suffixes[0][1] and (noun := _NOUN.match(text, figure.end)) and not _NOT_NOUNS.fullmatch(noun[1]):
        figure.noun = noun[1]
    return figure


def _take_sign(text: str, figure: Figure) -> bool:
    """Extend a figure over a sign or an opening bracket before it, and say whether it was a bracket."""
    before = text[max(figure.start - 12, 0) : figure.start]
    if before.endswith("("):
        figure.start -= 1
        return True
    match = _SIGN.search(before)
    if match and not re.search(r"\0[-–]$|or minus $", before):  # not a range
        figure.sign = -1 if match.lastgroup else 1
        figure.start -= len(match[0])
    return False


def _suffixes(text: str, end: int, prefix: Unit | None, style: Style) -> tuple[list[tuple[int, Unit | None]], int]:
    """Return each way to read the scale and the unit after a number, and where they end."""
    scale, scale_end, is_letter = scale_at(text, end, style.language) or (0, end, False)
    if scale and not is_letter and (more := scale_at(text, scale_end, style.language)) and not more[2]:
        scale, scale_end = scale + more[0], more[1]
    if prefix:
        units, unit_end = _units_after(text, scale_end)
        is_named = units and units[0].currencies and units[0].currencies < prefix.currencies  # "$5 million CAD"
        return ([(scale, units[0])], unit_end) if is_named else ([(scale, prefix)], scale_end)
    if thousands := re.compile(r" ?T(?=EUR|€|CHF|USD)").match(text, end):
        scale, scale_end, is_letter = 3, thousands.end(), False
    units, unit_end = _units_after(text, scale_end)
    if not is_letter or (units and units[0].dimension == "money"):
        return ([(scale, unit) for unit in units], unit_end) if units else ([(scale, None)], scale_end)
    units, unit_end = _units_after(text, end)
    if unit_end > scale_end or (units and text[end] == " "):
        return [(0, unit) for unit in units] + [(scale, None)] * (text[end:unit_end] == " m"), unit_end
    return [(scale, None), *((0, unit) for unit in units)], scale_end


def _units_after(text: str, end: int) -> tuple[tuple[Unit, ...], int]:
    start = _BEFORE_UNIT.match(text, end).end()  # type: ignore[union-attr]
    units, unit_end = units_at(text, start)
    is_prefix = units and units[0].currencies and re.match(r" ?\(?\d", text[unit_end : unit_end + 3])
    if not units or (is_prefix and text[start] in "$£¥") or re.match(r"[&'’]\w|\.\w\.", text[unit_end : unit_end + 3]):
        return (), end
    return units, unit_end


def _share_units(text: str, figures: list[Figure]) -> None:
    """In "$10 to 12 million" and "5-7%", each number takes the scale and the unit that only the other one has."""
    for first, second in reversed(list(itertools.pairwise(figures))):
        link = text[first.end : second.start]
        if not _RANGE.fullmatch(link) or (first.optional and first.readings[0].unit):
            continue
        left, right = first.readings[0], second.readings[0]
        has_suffix = not text[first.end - 1].isdigit() and bool(left.scale or left.unit)
        if not has_suffix and (left.unit is None or right.unit in (None, left.unit)):
            shared = tuple(Quantity(each.number, right.scale, right.unit or left.unit) for each in first.readings)
            is_alike = left.number < right.number * 100 or not right.scale
            if is_alike:  # The number may also stand for itself, as in "from $500 to $2 million".
                first.readings = shared + first.readings
        if left.unit and left.unit.dimension == "money" and not right.unit and not second.noun:
            second.readings = tuple(each._replace(unit=left.unit) for each in second.readings) + second.readings
