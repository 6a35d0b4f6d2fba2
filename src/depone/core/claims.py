"""Claims, their citations, and the evidence that citations are checked against."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer
from pydantic.json_schema import SkipJsonSchema

from depone.core.encoding import Json, compact, digest


@dataclass(frozen=True, slots=True)
class Evidence:
    """A passage exactly as a source returned it.

    `line`, `row` or `paragraph` is the position of the first line of `text`; each later line counts on from it.
    A calculation's text is `expression = result`. It can back a number but cannot be quoted.
    An image has no text, or only the words that an earlier agent read in it.
    """

    source: str
    text: str
    line: int | None = None
    page: int | None = None
    sheet: str | None = None
    row: int | None = None
    kind: Literal["passage", "calculation", "image"] = "passage"
    heading: str = ""
    """The headings above it, joined by " > "."""
    paragraph: int | None = None
    """For a source with neither lines nor pages, counted from 1 after the nearest heading, whose own number is 0."""
    header: str = ""
    """For table rows: the caption, the note of scale and the header rows, one to a line."""
    ocr: bool = False
    offset: int = 0
    """For a sentence that is passed on from a citation, where it starts. See `Citation.offset`."""

    @property
    def hash(self) -> str:
        return digest([self.source, self.text], 16)

    def __plain__(self) -> Json:
        position = compact(line=self.line, page=self.page, sheet=self.sheet, row=self.row)
        kind = {} if self.kind == "passage" else {"kind": self.kind}
        context = {name: value for name in ("heading", "header", "ocr", "offset") if (value := getattr(self, name))}
        paragraph = {} if self.paragraph is None else {"paragraph": self.paragraph}
        return {"source": self.source, "text": self.text, **position, **kind, **context, **paragraph}


# The docstrings and descriptions below reach the model, as part of the output schema.
# Fields that skip the schema are filled in by code, whatever the model wrote there.


class Citation(BaseModel):
    """An exact quote from a source."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    source: str = Field(description="The source's name, exactly as it was shown to you.")
    quote: str = Field(description="At least three consecutive words, copied exactly, without line numbers.")
    line: SkipJsonSchema[int | None] = None
    page: SkipJsonSchema[int | None] = None
    sheet: SkipJsonSchema[str | None] = None
    row: SkipJsonSchema[int | None] = None
    heading: SkipJsonSchema[str] = ""
    paragraph: SkipJsonSchema[int | None] = None
    ocr: SkipJsonSchema[bool] = False
    from_image: SkipJsonSchema[bool] = False
    """A model read these words in an image, so code could not check them."""
    offset: SkipJsonSchema[int] = 0
    """How many characters into its line the quote starts, or into its passage if the source has no lines."""
    context: SkipJsonSchema[str] = ""
    """The whole sentence or row around the quote. Empty if the quote is all of it."""
    header: SkipJsonSchema[str] = ""
    """For a row, its table's caption, note of scale and header rows, one to a line."""

    @model_serializer(mode="wrap")
    def _without_empty_positions(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return {name: value for name, value in serialize(self).items() if value or name in ("source", "quote", "line")}

    @property
    def passage(self) -> str:
        """The whole sentence or row that is cited."""
        return self.context or self.quote

    @property
    def place(self) -> str:
        """Where a person would look: `refunds.md:12`, `report.pdf, page 3`, `sales.xlsx, Q1, row 7`.

        A source with neither lines nor pages gives `lease.docx, Rent, paragraph 2`.
        """
        return self._position() + " (OCR)" * self.ocr + " (read from an image, not checked)" * self.from_image

    def _position(self) -> str:
        if self.page:
            return f"{self.source}, page {self.page}"
        if self.row:
            return ", ".join(filter(None, [self.source, self.sheet, f"row {self.row}"]))
        if self.line:
            return f"{self.source}:{self.line}"
        nearest_heading = self.heading.rpartition(" > ")[2]
        return ", ".join(
            filter(None, [self.source, nearest_heading, f"paragraph {self.paragraph}" if self.paragraph else ""])
        )


class Claim(BaseModel):
    """One statement, with the quotes that support it. Its figures must follow from the quoted text."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    text: str
    citations: list[Citation]
    checks: SkipJsonSchema[list[str]] = []
    calculations: SkipJsonSchema[list[str]] = []
    unverified: SkipJsonSchema[list[str]] = []
    """What code could neither confirm nor refute about its figures, for a critic or a reader to judge."""

    @model_serializer(mode="wrap")
    def _without_empty_lists(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return {name: value for name, value in serialize(self).items() if value or name in ("text", "citations")}

    def __str__(self) -> str:
        return self.text
