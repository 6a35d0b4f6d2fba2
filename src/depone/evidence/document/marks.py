"""Citation marks, in the ways that models write them.

Marks are taken out before the Markdown is parsed, because a quote may hold bars, asterisks or brackets. Each is
replaced by one private-use character, which keeps its place through parsing.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

PLACEHOLDER = "[\U000f0000-\U000ffffd]"
_FIRST_PLACEHOLDER = 0xF0000
_MAX_MARKS = 20_000
_MAX_RANGE = 500


@dataclass(frozen=True, slots=True)
class Quote:
    """`[refunds.md: "paid within 5 days"]`. The source is as written, so it may end in a page or line number."""

    source: str
    words: str


@dataclass(frozen=True, slots=True)
class Unknown:
    """Something like `[1]`, which looks like a citation and refers to nothing."""

    written: str


Mark: TypeAlias = str | Quote | Unknown
"""A string is the id of a finding, such as `F3`."""

_IDS = r"\^?F\d{1,5}(?:(?:\s?[,;，、&+–-]\s?|,? and | )\^?F?\d{1,5})*"
_SOURCE = r"""(?:[^\[\]\n"“„]|\[[^\[\]\n]{0,80}\]){1,300}?"""
_QUERY = r" \((?:SELECT|WITH|FROM)\b[^\n]{1,400}?\)(?=[:：])"
"""The name of a query's result ends in the query, which may have quotes of its own."""
_QUOTED = rf"""(?P<source>{_SOURCE}(?:{_QUERY})?)[:,：]\s*["“„«「](?P<words>(?:(?!\n\n).){{1,4000}}?)["”“»」]"""
_MARK = re.compile(
    rf"(?P<tick>`)?(?:<sup>)?(?:\\?[\[【［]\s*(?:\w{{1,10}}:? )?(?P<ids>{_IDS})"
    r"(?:[,:;] [^\[\]\n]{1,80}?)?\s*\\?[\]】］]"
    rf"|[(（](?:\w{{1,10}}:? )?(?P<bare>{_IDS})[)）]"
    rf"|\[{_QUOTED}\.?\s*\]"
    r"|[\[【［](?P<note>\^[\w-]{1,40}|\d{1,3}(?:\s?[,–-]\s?\d{1,3})*)[\]】］]"
    r")(?:\(#[\w-]*\))?(?:</sup>)?(?(tick)`)",
    re.IGNORECASE | re.DOTALL,
)
_CODE_OR_MARK = re.compile(rf"{_MARK.pattern}|(?P<code>(?P<fence>```|~~~).*?(?:(?P=fence)|\Z)|`[^`\n]+`)", _MARK.flags)
_DEFINITION = re.compile(r"^(?:[-*] )?\[\^?([\w-]{1,40})\]:?[ \t]+(.+)\n?", re.MULTILINE)
_NEXT_QUOTE = re.compile(rf"""["”“»]\s*;\s*(?:({_SOURCE})[:,]\s*)?["“„«]""")
_ID_OR_RANGE = re.compile(r"(\d+)(?:\s?[–-]\s?F?(\d+))?", re.IGNORECASE)


class Marks:
    """The marks of one reply. `ids` are those of the findings that its writer was given."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids
        self._found: list[list[Mark]] = []
        self._footnotes: dict[str, list[Mark]] = {}

    @property
    def has_footnotes(self) -> bool:
        return bool(self._footnotes)

    def extract(self, text: str) -> str:
        """Return the text with a placeholder for each mark, and without footnotes that only cite."""
        text = _DEFINITION.sub(self._define, re.sub(PLACEHOLDER, "", text))
        return _CODE_OR_MARK.sub(self._replace, text)

    def within(self, text: str) -> list[Mark]:
        """Return the marks whose placeholders are in the text."""
        indexes = (ord(char) - _FIRST_PLACEHOLDER for char in re.findall(PLACEHOLDER, text))
        return list(dict.fromkeys(mark for at in indexes if at < len(self._found) for mark in self._found[at]))

    def bare_ids(self, text: str) -> list[Mark]:
        """Return the findings that a text such as "F1, F2" names, if it says nothing else."""
        ids = _ids_in(text) if re.fullmatch(_IDS, text) else []
        return ids if all(name in self._ids for name in ids) else []

    def _define(self, line: re.Match[str]) -> str:
        body = line[2].strip().rstrip(".")
        match = _MARK.fullmatch(body) or _MARK.fullmatch(f"[{body}]")
        if not match or match["note"]:
            return line[0]
        self._footnotes[line[1]] = self._read(match)
        return ""

    def _replace(self, match: re.Match[str]) -> str:
        if match["code"] or not (marks := self._read(match)):
            return match[0]
        if len(self._found) >= _MAX_MARKS:
            raise ValueError(f"It has more than {_MAX_MARKS:,} citation marks.")
        self._found.append(marks)
        # Without the space, the asterisks in "**Yes.**[F1]" would no longer close the emphasis.
        return " " + chr(_FIRST_PLACEHOLDER + len(self._found) - 1)

    def _read(self, match: re.Match[str]) -> list[Mark]:
        if match["ids"]:
            return _ids_in(match["ids"])
        if match["bare"]:  # "(F1)" may just as well be a motor race or a score.
            return self.bare_ids(match["bare"])
        if match["note"]:
            names = re.split(r"\s?,\s?", match["note"].removeprefix("^"))
            return [mark for name in names for mark in self._footnotes.get(name, [Unknown(f"[{name}]")])]
        source, quotes = match["source"].strip(), list[Mark]()
        first, *rest = _NEXT_QUOTE.split(match["words"])
        for named, words in zip([source, *rest[::2]], [first, *rest[1::2]], strict=True):
            source = (named or source).strip()
            quotes.append(Quote(source, words))
        return quotes


def _ids_in(text: str) -> list[Mark]:
    ids: list[Mark] = []
    for first, last in _ID_OR_RANGE.findall(text):
        low, high = sorted((int(first), int(last or first)))
        ids += [f"F{number}" for number in range(low, min(high, low + _MAX_RANGE) + 1)]
    return ids
