"""What is known to be true of a TAT-QA table, worked out from its cells and its labelled answers, and its files."""

import csv
import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from depone import Evidence
from depone.documents.readers.formats import read_blocks

FORMATS = ("md", "html", "docx", "csv", "tool")
POWERS = {"thousand": 3, "million": 6, "billion": 9}
AMOUNT = re.compile(r"([$€£]?) *([-−(]?)([$€£]?) *(\d{1,3}(?:,\d{3})*(?:\.\d+)?|\d+\.\d+) *\)? *(%?)\)?")
YEAR = re.compile(r"(?<![\d,.])(?:19|20)\d\d(?!\d)")
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905


@dataclass(frozen=True)
class Cell:
    row: int
    label: str
    year: int
    number: Decimal
    is_negative: bool
    is_percent: bool
    scale: str
    currency: str

    @property
    def signed(self) -> Decimal:
        return -self.number if self.is_negative else self.number


def number_of(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def states_its_scale(record: dict) -> bool:
    """A few answers are labelled with a scale that stands nowhere in their record, so no claim could cite it."""
    is_scaled = any(question["scale"] in POWERS for question in record["questions"])
    text = f"{record['table']['table']} {[each['text'] for each in record['paragraphs']]}"
    return (
        not is_scaled or re.search(r"(?i)thousand|illion|(?<![\d,])000|[$€£D] ?[mb]n?\b|\d[mb]n?\b", text) is not None
    )


def year_columns(table: list[list[str]]) -> dict[int, int]:
    """Return each column's year, if one row gives every year once and no later row gives others."""
    rows = [
        {column: int(years[0]) for column, cell in enumerate(row) if column and len(years := YEAR.findall(cell)) == 1}
        for row in table
    ]
    rows = [row for row in rows if row]
    return rows[0] if len(rows) == 1 and len(set(rows[0].values())) == len(rows[0]) > 1 else {}


def series(record: dict) -> Iterator[list[Cell]]:
    """Yield the rows whose scale is labelled in the answer to a question, and the rows of percentages."""
    table = record["table"]["table"]
    columns = year_columns(table)
    symbols = set(re.findall("[$€£]", str(table)))
    scales = {
        number_of(number): question["scale"]
        for question in record["questions"]
        if question["scale"] in POWERS and question["answer_from"] != "text"
        for number in NUMBER.findall(f"{question['derivation'] or question['answer']}")
        if len(number) > 2
    }
    for index, row in enumerate(table):
        label = re.sub(r"\s*\(\w\)|[:*]|(?<=[a-z])\d\b", "", row[0]).strip()
        matches = {year: AMOUNT.fullmatch(row[column].strip()) for column, year in columns.items()}
        matches = {year: match for year, match in matches.items() if match and number_of(match[4])}
        labelled = {scales[number] for match in matches.values() if (number := number_of(match[4])) in scales}
        is_percent = all(match[5] for match in matches.values())
        if len(matches) < 2 or not re.search("[a-z]{3}", label) or YEAR.search(label) or len(label) > 70:
            continue
        if is_percent or (len(labelled) == 1 and not any(match[5] for match in matches.values())):
            is_money = len(symbols) == 1 and not is_percent and not re.search(r"(?i)shares|number|units", label)
            scale, currency = "" if is_percent else min(labelled), min(symbols) if is_money else ""
            yield [
                Cell(index, label, year, number_of(match[4]), bool(match[2]), is_percent, scale, currency)
                for year, match in sorted(matches.items())
            ]


def read_as(record: dict, form: str, folder: Path) -> list[Evidence]:
    """Write a record as a file, and return what Depone's readers make of it. "tool" is plain text with no positions."""
    table = [[" ".join(cell.split()) for cell in row] for row in record["table"]["table"]]
    texts = [" ".join(each["text"].split()) for each in sorted(record["paragraphs"], key=lambda each: each["order"])]
    # The data does not say where the table stood, so it goes after the paragraph that seems to introduce it.
    at = next((at + 1 for at, text in enumerate(texts) if re.search(r"(?i):$|following table|table below", text)), 1)
    before, after = texts[:at], texts[at:]
    rows = ["| " + " | ".join(row) + " |" for row in table]
    path = folder / f"report.{form}"
    if form == "tool":
        return [Evidence("report", "\n".join([*before, *(" | ".join(row) for row in table), *after]))]
    if form == "md":
        rows.insert(1, "|---" * len(table[0]) + "|")
        path.write_text("\n\n".join([*before, "\n".join(rows), *after]), encoding="utf-8")
    elif form == "html":
        cells = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in table)
        first, last = ([f"<p>{html.escape(text)}</p>" for text in part] for part in (before, after))
        lines = ["<meta charset=utf-8>", *first, "<table>", *(f"<tr>{row}</tr>" for row in cells), "</table>", *last]
        path.write_text("\n".join(lines), encoding="utf-8")
    elif form == "docx":
        _write_word(before, table, after, path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([before[-1:], *table])
        notes = Evidence("notes", "\n\n".join(texts), line=1)
        return [*(block.evidence("report") for block in read_blocks(path)), notes]
    return [block.evidence("report") for block in read_blocks(path)]


def _write_word(before: list[str], table: list[list[str]], after: list[str], path: Path) -> None:
    import docx

    document = docx.Document()
    for text in before:
        document.add_paragraph(text)
    for row, texts in zip(document.add_table(len(table), len(table[0])).rows, table, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    for text in after:
        document.add_paragraph(text)
    document.save(str(path))


def quote_of(cells: list[str], evidence: list[Evidence]) -> dict | None:
    """Return a citation of the line that holds these pieces of text, copied as an agent would copy it."""
    wanted = ["".join(cell.split()) for cell in cells if cell.strip()]
    for passage in evidence:
        for line in passage.text.split("\n"):
            if all(cell in "".join(line.split()) for cell in wanted) and len(line) < 4_000:
                return {"source": passage.source, "quote": line.strip("| ")}
    return None
