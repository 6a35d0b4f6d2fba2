"""The sources that a draft is checked against, which never include the draft."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from depone import Agent, ConfigError, Evidence, ToolError
from depone.documents.index.query import parse_query
from depone.documents.limits import UnreadableError
from depone.evidence.verification import SIGNATURE
from depone.teams.verify.claims import DraftClaim
from depone.tools import Files
from depone.tools.sources.calls import unread
from depone.tools.tables.toolset import Sql

_PASSAGES_A_CLAIM = 3
_CHARS_A_CLAIM = 2_500
_MAX_COPY_BYTES = 5_000_000
_LEAST_COPIED_CLAIMS = 3
"""A shorter draft may equal a short source without being a copy of it."""


@dataclass(frozen=True, slots=True)
class Searched:
    files: int
    copies: list[str]
    """The sources that are the draft or a copy of it."""
    unread: list[str]


def files_of(checker: Agent[Any]) -> Files | None:
    return next((tool for tool in checker.tools if isinstance(tool, Files)), None)


def without(checker: Agent[Any], sources: Sequence[str]) -> Agent[Any]:
    """Return the checker with tools that cannot see these sources."""

    def narrowed(tool: Any) -> Any:
        if isinstance(tool, Sql):
            return dataclasses.replace(tool, files=tool.files.without(sources))
        return tool.without(sources) if isinstance(tool, Files) else tool

    return checker.replace(tools=list(map(narrowed, checker.tools))) if sources else checker


def survey(files: Files, draft_path: str, claims: Sequence[DraftClaim], words: str) -> Searched:
    """Index the sources, and find the draft among them: its own file, another with its `words`, or a marked-up copy."""
    copies = [source for source, path in files.paths().items() if str(path) == draft_path]
    files = files.without(copies) if copies else files
    readable = files.sources()
    longest = sorted((claim.text for claim in claims), key=len)[-3:]
    # Ranking by keywords alone lays out no page of a PDF, so this stays quick.
    ranked = (passage for text in longest for passage, _ in files.corpus.rank(parse_query(text), 10, None))
    for source in dict.fromkeys(passage.source for passage in ranked):
        text = _letters(_text_of(files, source))
        is_same = len(claims) >= _LEAST_COPIED_CLAIMS and text == _letters(words)
        if is_same or _letters(SIGNATURE) in text:
            copies.append(source)
    if not (count := len(set(readable) - set(copies))):
        raise ToolError("There is nothing to check the draft against: no other file in the sources can be read.")
    return Searched(count, copies, unread(files.corpus.problems(), 5))


def _letters(text: str) -> str:
    """Return a text's words and figures without its formatting."""
    return re.sub(r"[\W_]+", "", text)


def _text_of(files: Files, source: str) -> str:
    with contextlib.suppress(ToolError, UnreadableError):
        corpus = files.corpus
        if (file := corpus.find(source)).size <= _MAX_COPY_BYTES:
            is_paged = corpus.entry(file).storage == "pages"
            blocks = (each.block for each in corpus.database.passages_of(file)) if is_paged else corpus.blocks(file)
            return "\n".join(block.text for block in blocks)
    return ""


def first_passages(files: Files, queries: Sequence[str]) -> list[Evidence]:
    """Return each query's best passage, then each one's second best and so on, for as long as there is room."""
    try:
        found = [files.search(query, _PASSAGES_A_CLAIM) for query in queries]
    except ConfigError as error:
        raise ToolError(str(error)) from None
    kept, room = list[Evidence](), _CHARS_A_CLAIM * len(queries) + _CHARS_A_CLAIM
    for passage in dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*found)))):
        if len(passage.text) <= room:
            kept.append(passage)
            room -= len(passage.text)
    return sorted(kept, key=lambda it: (it.source, it.page or 0, it.sheet or "", it.row or it.line or 0))
