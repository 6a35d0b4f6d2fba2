"""A cited document as plain data, and the notes that go with an answer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeGuard

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer, model_validator

from depone.core.claims import Claim
from depone.core.encoding import Json, compact, counted

_FILES_NAMED = 5


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialize: SerializerFunctionWrapHandler) -> Any:
        fields = type(self).model_fields
        return {name: value for name, value in serialize(self).items() if value != fields[name].default}


class Span(_Part):
    """A stretch of text in one style. It is never markup."""

    text: str
    bold: bool = False
    italic: bool = False
    code: bool = False


class Sentence(_Part):
    """A sentence, or the text of a heading or a table cell."""

    spans: list[Span]
    claim: int | None = None
    """Its index in the document's claims, if it is cited."""
    flag: Literal["", "uncited", "unchecked"] = ""
    """`unchecked` is uncited text with a figure that no cited passage supports."""
    separator: Literal[" ", "", "\n"] = " "
    """What stands between it and the sentence before."""

    @classmethod
    def of(cls, text: str, **fields: Any) -> Self:
        return cls(spans=[Span(text=text)], **fields)

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


class Block(_Part):
    """A heading, paragraph, code block or cell has sentences. The others have children.

    A list's children are items. A table's children are rows of cells, and the first row is its header.
    """

    kind: Literal["heading", "paragraph", "code", "quote", "list", "item", "table", "row", "cell"]
    sentences: list[Sentence] = []
    children: list["Block"] = []
    level: int = 0
    """Of a heading, from 1."""
    start: int | None = None
    """The first number of a numbered list."""
    numeric: bool = False
    """Whether a cell's column is aligned to the right."""


def sentences_in(blocks: Iterable[Block]) -> Iterator[Sentence]:
    for block in blocks:
        yield from block.sentences
        yield from sentences_in(block.children)


class CitedDocument(BaseModel):
    """An output type for an answer with headings, lists and tables.

    The agent writes Markdown with citation marks, and code checks each cited sentence and cell as a claim.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    text: str
    """The Markdown, without citation marks."""
    claims: list[Claim]
    """The cited sentences and cells, in reading order."""
    blocks: list[Block]

    @model_validator(mode="before")
    @classmethod
    def _from_claims(cls, value: Any) -> Any:
        """Read a list of claims as one paragraph, which is how earlier runs recorded an answer."""
        if not isinstance(value, list):
            return value
        claims = [Claim.model_validate(item) for item in value]
        sentences = [Sentence.of(claim.text.strip(), claim=index) for index, claim in enumerate(claims)]
        blocks = [Block(kind="paragraph", sentences=sentences)] if claims else []
        return {"text": " ".join(sentence.text for sentence in sentences), "claims": claims, "blocks": blocks}

    @property
    def is_plain(self) -> bool:
        """Whether it is only its claims, one after another."""
        return self.text == " ".join(claim.text.strip() for claim in self.claims)

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __str__(self) -> str:
        return self.text


def is_document(value: Any) -> TypeGuard[Json]:
    """Return whether a plain value has the form of a CitedDocument."""
    return isinstance(value, dict) and value.keys() == {"text", "claims", "blocks"}


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A statement that still failed its checks after the last correction."""

    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class Objection:
    """What a critic objected to, and what became of it."""

    sentence: str
    objection: str
    result: Literal["revised", "added", "removed", "kept", "open"] = "open"
    """`kept` means that the sentence stayed as it was and a later review did not object again."""
    revision: str = ""
    """The sentence as it now stands, or the one that was added."""
    question: str = ""
    """What the critic asked the researcher to find out, if anything."""

    def __plain__(self) -> Json:
        fields = {"sentence": self.sentence, "objection": self.objection, "result": self.result}
        return fields | compact(revision=self.revision, question=self.question)


class Coverage(BaseModel):
    """How much of the sources an answer rests on. Code works it out, and `str` gives it as a line for the reader."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    files: int
    """How many can be read."""
    searched: int
    """How many of them were searched."""
    searches: list[str]
    sql_queries: int
    read_in_full: list[str]
    not_reached: list[str]
    """Files that were to be read in full, and were not."""
    unreadable: dict[str, str]
    """Why each of these could not be read, in whole or in part."""

    def __str__(self) -> str:
        said = []
        if self.searches:
            times = {1: "once", 2: "twice"}.get(len(self.searches), f"{len(self.searches):,} times")
            said.append(f"searched {self._share(self.searched)} {times}")
        if self.sql_queries:
            said.append(f"ran {self.sql_queries:,} SQL {'query' if self.sql_queries == 1 else 'queries'}")
        if read := self.read_in_full:
            is_named = len(read) <= _FILES_NAMED and (len(read) < self.files or len(read) == 1)
            said.append(f"read {', '.join(read) if is_named else self._share(len(read))} in full")
        else:
            said.append("read no file in full" if said else "made no new search and read no file in full")
        if self.not_reached:
            said.append(f"did not reach or finish {_some(self.not_reached)}")
        if self.unreadable:
            # A library's own message follows the cause in brackets, and is too much for this line.
            causes = {
                name: why.partition(" (")[0] if why.endswith(")") else why for name, why in self.unreadable.items()
            }
            said.append(f"could not read {_some([f'{name} ({why})' for name, why in causes.items()])}")
        return f"Coverage: {'; '.join(said)}."

    def _share(self, count: int) -> str:
        noun = "readable file" if self.unreadable else "file"
        files = counted(self.files, noun)
        if count < self.files:
            return f"{count:,} of {files}"
        return {1: files, 2: f"both {noun}s"}.get(count, f"all {files}")


def _some(names: list[str]) -> str:
    rest = len(names) - _FILES_NAMED
    return ", ".join(names[:_FILES_NAMED]) + f" and {rest:,} more" * (rest > 0)
