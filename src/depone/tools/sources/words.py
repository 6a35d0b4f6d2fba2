"""Text and queries as the full-text index takes them."""

import re
import unicodedata

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MAX_TERMS = 48
# Scripts that do not set words or their endings apart are indexed as overlapping pairs of characters.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_HAS_HUMP = re.compile(r"[A-Z](?<=[a-z]{2}[A-Z])[a-z]")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt\\])")
_COMMON = frozenset(
    """a about an and any are as at be been but by can could did do does for from had has have how i if in into is it
    its many me much my of on or our s should so than that the their them then there these they this to was we were
    what when where which who whom whose why will with would you your""".split()  # noqa: SIM905
)


def searchable(text: str) -> str:
    """The text with its words set apart. It is indexed and never shown."""
    if "\\" in text:  # JSON spells "é" as \u00e9
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    if "\x1b" in text:  # a colour code ends in a letter, which would join the word after it
        text = COLOUR.sub(" ", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).replace("\u00ad", "")
        text = _UNSPACED.sub(lambda run: f" {' '.join(run[0][i : i + 2] for i in range(len(run[0])))} ", text)
    if _HAS_HUMP.search(text):  # maxRetryCount is also found by "retry"
        text += "".join(f" {_HUMP.sub(' ', word)}" for word in text.split() if _HAS_HUMP.search(word))
    return text


def query_terms(query: str) -> list[str]:
    """A query's telling words, each quoted so that nothing in it is FTS5 syntax."""
    words = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in searchable(query[:2_000])).split()
    # In capitals, IT and WHO are names.
    telling = [word for word in words if word.lower() not in _COMMON or (word[1:] and word.isupper())] or words
    lone = {run for run in _UNSPACED.findall(query) if len(run) == 1}
    terms = (f'"{word}"*' if word in lone else f'"{word.lower()}"' for word in telling)
    return list(dict.fromkeys(terms))[:_MAX_TERMS]
