"""How many figures of real financial tables are read back under the right row and column.

    python benchmarks/table_reading.py financial_tables.json [--formats html docx] [--limit 30] [--show 10]

The data is a list of TAT-QA records, each with `table.table`, a grid of cells. Every table is written as:

- `html`: a plain table, with each name merged over the blank header cells beside it
- `filing`: HTML as in a 10-K, with spacer columns, one cell to a line, and "$", ")" and "%" in cells of their own
- `docx`: a Word table, merged like the plain one
- `pdf` and `pdf-rules`: the plain table printed by Chromium, without and with lines between the cells

A figure is any cell with an amount, after the first column and below the first row that has one. It is read right if
one row holds both its label and the same figure, and the header of that row gives its column the name that stands
nearest above it in the data, and no year that the data puts over other columns only. The answers are worked out here,
without Depone's finder of headers.
"""

import argparse
import contextlib
import html
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from depone.documents.cells import read_cells
from depone.documents.readers.formats import read_blocks

FORMATS = {"html": ".html", "filing": ".html", "docx": ".docx", "pdf": ".pdf", "pdf-rules": ".pdf"}
AMOUNT = re.compile(r"[-−–($€£ ]*\d[\d,]*(?:\.\d+)?[ )%]*")
YEAR = re.compile(r"(?<![\d,.])(?:19|20)\d\d(?!\d)")
LEAD = "The following table sets out the figures for the periods shown:"
Table = list[list[str]]


class Figure(NamedTuple):
    label: str
    text: str
    name: str
    other_years: frozenset[str]


def squeeze(text: str) -> str:
    return "".join(text.split())


def is_amount(cell: str) -> bool:
    return bool(AMOUNT.fullmatch(cell)) and not YEAR.match(cell)


def first_data_row(table: Table) -> int:
    return next((at for at, row in enumerate(table) if any(map(is_amount, row[1:]))), len(table))


def merged(table: Table) -> Iterator[list[tuple[str, int]]]:
    """Yield each row as text and span. The data puts a merged name in one of its columns, and leaves the rest blank."""
    top = first_data_row(table)
    for number, row in enumerate(table):
        names = [cell for cell in row[1:] if cell]
        is_above_names = any(all(below[1:]) for below in table[number + 1 : top])
        span = (len(row) - 1) // max(len(names), 1)
        groups = [sum(map(bool, row[at : at + span])) for at in range(1, len(row), span)]
        if number < top and names and span > 1 and groups == [1] * len(names) and (is_above_names or len(names) == 1):
            yield [(row[0], 1), *((name, span) for name in names)]
        else:
            yield [(cell, 1) for cell in row]


def figures(table: Table) -> Iterator[Figure]:
    top = first_data_row(table)
    spread = [[text for text, span in row for _ in range(span)] for row in merged(table)]
    header = spread[:top]
    for number, row in enumerate(spread[top:], top):
        if not row[0] and not any(map(is_amount, row)) and all(map(YEAR.search, row[1:])):
            header = [row]  # The table names its columns again.
        for column, cell in enumerate(row[1:], 1):
            if is_amount(cell):
                names = [above[column] for above in header if above[column] and len(set(above[1:])) > 1]
                names = names or [above[column] for above in header if above[column]]
                own = {year for above in spread[:number] for year in YEAR.findall(f"{above[0]} {above[column]}")}
                others = frozenset(YEAR.findall(" ".join(name for above in header for name in above[1:]))) - own
                yield Figure(squeeze(row[0]), squeeze(cell), squeeze("".join(names[-1:])), others)


def read_back(path: Path) -> list[tuple[str, str, str]]:
    """Return the row label, text and column name of every cell that Depone reads."""
    cells = []
    for block in read_blocks(path):
        if block.kind == "rows":
            header = [read_cells(line) for line in block.header.text.split("\n")] if block.header else []
            for row in map(read_cells, block.text.split("\n")):
                for column, cell in enumerate(row[1:], 1):
                    name = " ".join(above[column] for above in header if column < len(above))
                    cells.append((squeeze(row[0]), squeeze(cell), name))
    return cells


def is_found(figure: Figure, cells: list[tuple[str, str, str]]) -> bool:
    names = (name for label, text, name in cells if (label, text) == figure[:2])
    return any(figure.name in squeeze(name) and not figure.other_years & set(YEAR.findall(name)) for name in names)


def plain_html(table: Table, *, rules: bool = False) -> str:
    style = (
        "body { font: 10pt serif } table { border-collapse: collapse; width: 100% }"
        " td { padding: 2pt 6pt; vertical-align: bottom } td + td { text-align: right }"
        " td[colspan] { text-align: center } .amount { white-space: nowrap }"
    ) + " td { border: 1px solid }" * rules

    def cell(text: str, span: int) -> str:
        return f"<td{f' colspan={span}' * (span > 1)}{' class=amount' * is_amount(text)}>{html.escape(text)}</td>"

    rows = "\n".join(f"<tr>{''.join(cell(*each) for each in row)}</tr>" for row in merged(table))
    return f"<!doctype html><meta charset=utf-8><style>{style}</style>\n<p>{LEAD}</p>\n<table>\n{rows}\n</table>"


def filing_html(table: Table) -> str:
    def cell(text: str = "", span: int = 1) -> str:
        return f'<td colspan="{span}">\n<div><font size="2">{html.escape(text) or "&#160;"}</font></div></td>\n'

    rows = ["<tr>" + '<td style="width:1%"></td>' * (4 * len(table[0]) - 3) + "</tr>"]
    for (label, _), *rest in merged(table):
        cells = [cell(label)]
        for text, span in rest:
            sign, digits, end = re.fullmatch(r"([$€£]?)(.*?)([ )%]*)", text, re.DOTALL).groups()
            if span > 1 or not is_amount(text):
                cells += [cell(), cell(text, 4 * span - 1)]
            else:
                cells += [cell(), *([cell(sign), cell(digits)] if sign else [cell(digits, 2)]), cell(end)]
        rows.append(f"<tr>\n{''.join(cells)}</tr>")
    return f"<html><body>\n<div>{LEAD}</div>\n<table>\n{chr(10).join(rows)}\n</table></body></html>"


def write_word(table: Table, path: Path) -> None:
    import docx

    document = docx.Document()
    document.add_paragraph(LEAD)
    grid = document.add_table(0, len(table[0]))
    for row in merged(table):
        cells, column = grid.add_row().cells, 0
        for text, span in row:
            (cells[column].merge(cells[column + span - 1]) if span > 1 else cells[column]).text = text
            column += span
    document.save(path)


def render(tables: list[Table], format: str, folder: Path) -> list[Path]:
    """Write the tables in one format. Files already in the folder are kept, since printing is slow."""
    paths = [folder / f"{format}-{number:03}{FORMATS[format]}" for number in range(len(tables))]
    missing = [(table, path) for table, path in zip(tables, paths, strict=True) if not path.exists()]
    with contextlib.ExitStack() as stack:
        if missing and format.startswith("pdf"):
            from playwright.sync_api import sync_playwright

            chromium = stack.enter_context(sync_playwright()).chromium
            page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for table, path in missing:
            if format.startswith("pdf"):
                page.set_content(plain_html(table, rules=format == "pdf-rules"))
                page.pdf(path=path, format="Letter", margin=dict.fromkeys(("top", "right", "bottom", "left"), "2cm"))
            elif format == "docx":
                write_word(table, path)
            else:
                path.write_text(filing_html(table) if format == "filing" else plain_html(table), encoding="utf-8")
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--limit", type=int, help="Use only the first tables.")
    parser.add_argument("--keep", type=Path, help="Keep the rendered files in this folder, and reuse them.")
    parser.add_argument("--show", type=int, default=0, help="List this many tables with misread figures.")
    options = parser.parse_args()
    records = json.loads(options.data.read_text(encoding="utf-8"))[: options.limit]
    tables = [[[" ".join(cell.split()) for cell in row] for row in record["table"]["table"]] for record in records]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for format in options.formats:
            total, misread = 0, {}
            for table, path in zip(tables, render(tables, format, folder), strict=True):
                cells, expected = read_back(path), list(figures(table))
                total += len(expected)
                if wrong := [figure for figure in expected if not is_found(figure, cells)]:
                    misread[path.name] = wrong
            right = total - sum(map(len, misread.values()))
            print(f"{format}: {right} of {total} figures ({right / total:.1%}), {len(misread)} tables with a miss")
            for name, wrong in sorted(misread.items(), key=lambda item: -len(item[1]))[: options.show]:
                print(f"  {name}: {len(wrong)} misread, such as {wrong[0][:3]}")


if __name__ == "__main__":
    main()
