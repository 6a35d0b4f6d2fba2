"""The scale and the unit that a note or a label gives to the figures under it, as "(in millions)" and "$'000" do."""

import re

from depone.evidence.figures.model import PERCENT, Unit
from depone.evidence.figures.units import currency_before, scale_at, units_at

ELSEWHERE = "Elsewhere in the source: "
"""Starts a line of a citation's header that was not found at the table itself, and so may not apply to it."""
PRINTED = "Printed in these columns"
"""Labels a row of a citation's header that has the "$" or "%" that a table prints only in some of its rows."""

_MONEY = r"(?:[$€£¥₹]|USD|EUR|GBP|CHF|RMB|JPY|SEK|NOK|DKK|AUD|CAD|Rs\.?)"
_SCALE = re.compile(
    r"(?P<word>(?<![a-z])(?:thousand|[mb]illion|trillion|lakh|crore|tausend|tsd|mio|mrd|milli[ea]r|millones)"
    r"(?!\w* of (?!.{0,12}(?:dollar|euro|pound|yen|franc|share|unit|ton|[$€£]|usd|eur|rmb|chf))))"
    r"|(?P<zeros>(?<![\d,.])000(?![\d,.])|\bT(?=EUR|€|CHF|USD))"
    rf"|(?:{_MONEY}[ '’]?|\(|_|\bin )(?P<letter>mm?|mn|bn?|k)(?![a-z\d])|(?P<before>\b(?:m|k|md)(?={_MONEY}))"
    r"|(?P<chinese>[十百千]?[万亿]|千)(?=美?元|股|人)",
    re.IGNORECASE,
)
_AFTER_NUMBER = re.compile(r"(?i)(?:(?<!\b(?:19|20)\d)\d\)?|\b(?:a|one|two|three|five|ten|several|per))[\s-]?$")
_WHERE_UNITS_STAND = re.compile(r"(?i)(?:^(?=\S+$)|[(\[_]|\b(?:in|en) |, )(?:in )?")


def scales_in(note: str) -> list[int]:
    """Return the powers of ten that a note names, in order. The scale of a figure such as "$5 million" is not one."""
    scales = []
    for match in _SCALE.finditer(note):
        if match["zeros"]:
            scales.append(3)
            continue
        start = match.start(match.lastgroup or 0)
        is_metres = match["letter"] and match[0][0] in "(_iI" and match["letter"].lower() in ("m", "mm", "b")
        if not is_metres and not _AFTER_NUMBER.search(note[max(start - 12, 0) : start]):
            word = match["before"] or note[start : start + 12]
            scales += [scale[0]] if (scale := scale_at(word.replace("_", " "), 0)) else []
    return scales


def currencies_in(note: str) -> list[Unit]:
    found = []
    for match in re.finditer(r"[$€£¥₹]|[A-Z]{3}|(?i:dollars|euros?|yen|francs)\b|美?元", note):
        unit = currency_before(note, match.end())[0] or next(iter(units_at(match[0], 0)[0]), None)
        found += [unit] if unit and unit.currencies else []
    return list(dict.fromkeys(found))


def units_in(label: str) -> list[Unit]:
    """Return the units that the label of a row or a column gives, as "Weight (kg)" and "% of total" do."""
    found = currencies_in(label)
    if re.search(r"(?i)(?<!\d)(?<!\d )%|percent|pct|prozent|pourcent", label):
        found.append(PERCENT)
    for match in _WHERE_UNITS_STAND.finditer(label):
        units, end = units_at(label, match.end())
        is_period = not match[0] and units and units[0].dimension == "duration" and not label.endswith("s")
        if not is_period and re.match(r"\s*(?:[)\],]|$)", label[end:]):
            found += units
    return list(dict.fromkeys(found))
