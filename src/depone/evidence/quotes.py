"""Finding a quote in a passage, across differences of white space and typography."""

import re
import unicodedata

from depone.core.claims import Citation, Evidence

MIN_WORDS = 3
MAX_QUOTE_CHARS = 4_000

_SAME = ("'‘’‚‛′`´", '"“”„‟″«»', "-‐‑‒–—−")
_VARIANTS = {char: f"[{re.escape(group)}]" for group in _SAME for char in group}
_FOLD = str.maketrans({char: group[0] for group in _SAME for char in group} | dict.fromkeys("\u00ad\u200b\ufeff"))
_INVISIBLE = "[\u00ad\u200b\ufeff]*"
# Scripts written without spaces: two characters weigh about as much as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|\d+(?:\.\d+|,\d{{3}}(?!\d))*|[^\W{_UNSPACED}]+(?:'\w+)?")
_LETTER = re.compile(rf"[^\W{_UNSPACED}]")


def fold(text: str) -> str:
    """The text with the differences that do not matter taken out."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_FOLD).split())


def is_substantial(quote: str) -> bool:
    return len(_WORD.findall(fold(quote))) >= MIN_WORDS


def locate(quote: str, passage: Evidence) -> Citation | None:
    """A citation with the source's own spelling and position, if the passage holds the quote."""
    wanted = fold(quote)
    if wanted not in fold(passage.text):
        return None
    text = unicodedata.normalize("NFC", passage.text)
    match = _pattern(wanted).search(text)
    if match is None:
        return None
    offset = text.count("\n", 0, match.start())
    return Citation(
        source=passage.source,
        quote=match[0],
        line=passage.line and passage.line + offset,
        page=passage.page,
        sheet=passage.sheet,
        row=passage.row and passage.row + offset,
    )


def _pattern(quote: str) -> re.Pattern[str]:
    """Matches whole words and whole numbers only, so "5 days" is not found in "15 days" or "2.5 days"."""
    body = _INVISIBLE.join(
        r"\s[\s\u00ad\u200b\ufeff]*" if char == " " else _VARIANTS.get(char) or re.escape(char) for char in quote
    )
    before = after = ""
    if _LETTER.match(quote[0]):
        before = rf"(?<!{_LETTER.pattern})"
    if _LETTER.match(quote[-1]):
        after = rf"(?!{_LETTER.pattern})"
    if quote[0].isdigit():
        before += r"(?<!\d\.)" + (r"(?<!\d,)" if re.match(r"\d{3}\b", quote) else "")
    if quote[-1].isdigit():
        after += r"(?!\.\d|,\d{3}(?!\d))"
    return re.compile(before + body + after)
