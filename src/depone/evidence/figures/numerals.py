"""Numbers in digits, whatever their separators, and numbers in words."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

_COMMON_WORDS = {
    "en": "the of and to was were is are for by with from than that it at has had have which its this "
    "except value year years ended thousands",
    "de": "der die das und von im ist war waren um auf mit für den dem ein eine einen sich nicht betrug beträgt "
    "lag bei wurde wurden zum prozent jahr mio mrd millionen milliarden gegenüber sind hat",
    "fr": "le la les de des du et est était une un à au aux pour par sur dans ont été que qui milliards contre sont",
    "es": "el los las del y fue es una por con para millones",
}
_LANGUAGE_OF = {word: language for language, words in _COMMON_WORDS.items() for word in words.split()}
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])\d+(?:\.\d{3})*,\d\d?(?![\d,.]\d|\d)|(?<![\d.])\d{1,3}\.\d{3}\.\d{3}(?!\.?\d)")
_DECIMAL_POINT = re.compile(r"(?<![\d,.])\d+(?:,\d{3})*\.\d\d?(?![\d.]\d|\d)|\d,\d{3},\d{3}")

_TIGHT = "\u00a0\u202f\u2009'’"
_DIGITS = (
    r"[1-9]\d{{0,2}}(?:[{spaces}]\d{{3}}(?!\d))+(?:[.,]\d+)?"
    r"|\d+(?:[.,]\d+)*(?:[eE][-+]?\d{{1,2}}(?!\w))?|(?<![\w.)])\.\d+"
)
DIGITS = re.compile(_DIGITS.format(spaces=_TIGHT))
SPACED_DIGITS = re.compile(_DIGITS.format(spaces=_TIGHT + " "))
"""Also takes "1 200" for one number."""
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
_MAX_DIGITS = 40

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*|\S")
_CHINESE = re.compile(
    r"[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千万亿]*(?:点[零一二三四五六七八九]+)?"
)
_LARGE = re.compile(r"(?i)(?:m|b|tr)illi(?:on|ard)(?:s|e|en)?|millones")


class Style(NamedTuple):
    """How a text writes its numbers."""

    language: str = ""
    """Empty if its words do not tell."""
    decimal_marks: str = ""
    """Those that it may use, the likelier first. Empty if nothing tells."""


def style_of(text: str) -> Style:
    """Each word has one vote, since a table's header may repeat an English "par" or "Los" in every column."""
    votes = Counter(_LANGUAGE_OF.get(word) for word in set(re.findall(r"[^\W\d]+", text.lower())))
    language = max(_COMMON_WORDS, key=lambda name: votes[name])
    language = language if votes[language] else ""
    has_comma, has_point = _DECIMAL_COMMA.search(text), _DECIMAL_POINT.search(text)
    if bool(has_comma) != bool(has_point) and (has_point or language != "en"):
        return Style(language, "," if has_comma else ".")
    if language in ("", "en"):
        return Style(language, "." if language else "")
    return Style(language, "," if votes[language] > 1 else ",.")


def values_of(digits: str, decimal_marks: str) -> list[Decimal]:
    """Return what a run of digits and separators can mean. "3.11.7" means nothing, and "1.200" may mean two things."""
    digits = re.sub(f"[ {_TIGHT}]", "", digits)
    if len(digits) > _MAX_DIGITS:
        return []
    values = {}
    if _WITH_POINT.fullmatch(digits):
        values["."] = Decimal(digits.replace(",", ""))
    if _WITH_COMMA.fullmatch(digits):
        values[","] = Decimal(digits.replace(".", "").replace(",", "."))
    marks = decimal_marks or ("." if "," in digits else ".,")
    return list(dict.fromkeys([values[mark] for mark in marks if mark in values] or values.values()))


def numbers_in(text: str) -> set[Decimal]:
    """Return the value of every run of digits, with no regard for what it stands for."""
    return {value for digits in DIGITS.findall(text) for value in values_of(digits, ".")}


class Spelt(NamedTuple):
    start: int
    end: int
    value: Decimal
    is_ordinal: bool = False


@dataclass(frozen=True, slots=True)
class _Token:
    """A word, as text2num wants it."""

    word: str
    start: int
    end: int

    def text(self) -> str:
        return self.word if self.word.isalpha() else ","  # text2num panics on a lone surrogate

    def nt_separated(self, previous: object) -> bool:
        return False

    def not_a_number_part(self) -> bool:
        # These are read as scales, so that "two million" is as precise as "2 million".
        return _LARGE.fullmatch(self.word) is not None


def spelt_numbers(text: str, language: str) -> Iterator[Spelt]:
    """Find the numbers that are written in words, in the text's own language and in Chinese."""
    from text_to_num import find_numbers

    tokens = list(_tokens(text, language or "en"))
    for found in find_numbers(tokens, language or "en", 0):
        yield Spelt(tokens[found.start].start, tokens[found.end - 1].end, _decimal(found.value), found.is_ordinal)
    for match in _CHINESE.finditer(text):
        import cn2an

        words = match[0].rstrip("万亿")
        try:
            value = cn2an.cn2an(words, "smart")
        except (ValueError, KeyError, IndexError):  # Not every run of these characters is a number.
            continue
        yield Spelt(match.start(), match.start() + len(words), _decimal(value), text[: match.start()].endswith("第"))


def _decimal(value: float) -> Decimal:
    return Decimal(int(value)) if value == int(value) else Decimal(str(value))


def _tokens(text: str, language: str) -> Iterator[_Token]:
    for match in _WORD.finditer(text):
        # English hyphenates a number with its unit, as in "thirty-day".
        parts = re.finditer(r"[^-]+", match[0]) if language == "en" and len(match[0]) > 1 else None
        for start, end in [part.span() for part in parts] if parts else [(0, len(match[0]))]:
            yield _Token(match[0][start:end].lower(), match.start() + start, match.start() + end)
