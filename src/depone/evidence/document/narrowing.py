"""Of the citations that a sentence's marks bring with them, those that it needs.

A finding often rests on several passages, and a sentence that cites it may use only one. A citation is dropped only if
the sentence has figures, none of them comes from that citation, and its words give no reason to keep it.
"""

import re
from collections.abc import Collection, Sequence

from depone.core.claims import Citation
from depone.documents.cells import is_row

_RANKS = re.compile(
    r"(?i)\b(?:\w{3,}(?<!inter)(?<!inv)est|best|worst|most|least|top|all|each|every|only|others?|none|both|rank\w*)\b"
)
"""A sentence that ranks or sums up rests on rows that it does not name."""
_COMMON = frozenset(
    {"about", "after", "billi", "from", "have", "milli", "that", "their", "this", "thous", "were", "which", "with"}
)
_ACCOUNTED_FOR = 0.3
"""If the supporting passages have less than this share of a sentence's words, it may be in another language."""


def needed(
    text: str, supporting: Collection[Citation], groups: Sequence[Sequence[Citation]], *, is_cell: bool, keep_each: bool
) -> list[Citation]:
    """`groups` has the citations of each mark. With `keep_each`, no mark is left without one."""
    citations = list(dict.fromkeys(citation for group in groups for citation in group))
    words = _words(text)
    unexplained = words.difference(*(_words(f"{each.passage} {each.header} {each.heading}") for each in supporting))
    is_figure = is_cell and len(words) <= 1
    if not supporting or _RANKS.search(text):
        return citations
    kept = set(supporting)
    if not is_figure:
        is_paraphrase = len(unexplained) > len(words) * (1 - _ACCOUNTED_FOR)
        for citation in citations:
            is_prose = not (citation.row or is_row(citation.passage))
            if unexplained & _words(citation.passage) or (is_prose and is_paraphrase):
                kept.add(citation)
    for group in groups if keep_each and not is_figure else ():
        kept.update(() if kept.intersection(group) else group)
    return [citation for citation in citations if citation in kept]


def _words(text: str) -> set[str]:
    """Return the beginnings of the words that carry meaning."""
    return {word[:5].removesuffix("s") for word in re.findall(r"[^\W\d_]{4,}", text.lower())} - _COMMON
