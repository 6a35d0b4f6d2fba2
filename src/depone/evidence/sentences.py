"""Finding where sentences end, without knowing the language.

Where a full stop is ambiguous the text is left joined, since two sentences read together lose nothing.
"""

import re
from collections.abc import Iterator

_END = re.compile(r"""(?<![.!?])[.!?]+["'”’“»«)\]]*(?=\s+(\S\S?))|[。！？।؟]+[”’」』）]*(?=\s*(\S))""")
_LAST_WORD = re.compile(r"[\w.]*$")
_INITIALS = re.compile(r"(?:[^\W\d_]{1,2}\.)*[^\W\d_]")
_ABBREVIATIONS = re.compile(
    "mrs?|ms|dr|prof|st|jr|sr|sra|mme|inc|corp|co|ltd|bros|dept|vs|cf|al|approx|est|incl|excl|nos?|figs?|vol|pp|sec|art"
    "|para|ch|jan|feb|apr|jun|jul|aug|sept?|oct|nov|dec|okt|dez|bzw|ca|vgl|ggf|inkl|zzgl|evtl|sog|gem|lt|nr|abs|tsd"
    "|mio|mrd|env|aprox",
    re.IGNORECASE,
)
# In German and other languages, "am 24. September" and "im 3. Quartal" are ordinals.
_ORDINAL = re.compile(
    r"(?:^|\b(?:am|im|vom|zum|zur|beim|ab|bis|seit|und|de[mnrs]|die|das|per|stand:?)\s|[(–-])\d{1,3}$", re.IGNORECASE
)
_LOOK_BACK = 40


def sentence_ends(text: str) -> Iterator[int]:
    """Yield the offset just after each sentence except the last."""
    for match in _END.finditer(text):
        following, before = match[1], text[max(0, match.start() - _LOOK_BACK) : match.start()]
        if following is None or not (_continues(following) or (match[0] == "." and _is_abbreviated(before))):
            yield match.end()


def _continues(start: str) -> bool:
    """A small letter goes on with the sentence, except in a name such as eBay."""
    return start[0].islower() and not start[-1].isupper()


def _is_abbreviated(before: str) -> bool:
    word = match[0] if (match := _LAST_WORD.search(before)) else ""
    return bool(_INITIALS.fullmatch(word) or _ABBREVIATIONS.fullmatch(word) or _ORDINAL.search(before))
