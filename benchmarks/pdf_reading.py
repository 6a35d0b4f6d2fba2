"""Whether the layout of real filings keeps every figure, and reads their main statements as tables.

    python benchmarks/pdf_reading.py FOLDER [--every 10] [--show]

Figures: each number in PDFium's own text of a page must be among the numbers of that page's blocks, as often, with its
minus sign or opening bracket, and the blocks must have no number that PDFium lacks. A number that PDFium has run into
a superscript is counted apart, since parting the two is the point.

Statements: a page is an income or cash flow statement if a line near its top is such a title and it has a row for net
income. It reads as a table if every line of PDFium's text that ends in two or more amounts is a row with those amounts
in that order, each under a header that names exactly one year, and no two of them under the same header.
"""

import argparse
import re
import statistics
import time
from collections import Counter
from pathlib import Path

import pypdfium2

from depone.documents.blocks import SUPERSCRIPT, Block
from depone.documents.cells import read_cells
from depone.documents.headers import column_labels
from depone.documents.pdf import page_blocks, page_words

NUMBER = re.compile(r"(?:(?<![^\s(|$])[-−]|\()?\d+(?:[.,]\d+)*")
AMOUNT = re.compile(r"\(?\d+(?:[.,]\d+)*\)?|—")
YEAR = re.compile(r"\b20\d\d\b")
TITLE = re.compile(r"^.{0,20}consolidated.{0,12} statements? of (?:income|operations|cash flows)\s*$", re.I | re.M)


def numbers(text: str) -> Counter[str]:
    return Counter(NUMBER.findall(re.sub(r"\(\s+", "(", text.replace("\ufffe", "-"))))


def compare(text: str, blocks: list[Block]) -> tuple[list[str], list[str], int]:
    """Return the numbers that were lost, those that are new, and how many were parted from a superscript."""
    read = "\n".join(block.text for block in blocks)
    if 5 * text.count("\n") > len(text):  # PDFium gives some pages a character to a line. Only digits can be compared.
        text, read = (" ".join(filter(str.isdigit, each)) for each in (text, read))
    theirs, ours = numbers(text), numbers(read)
    lost, new, parted = theirs - ours, ours - theirs, 0
    for before, mark, after in re.findall(r"(\(?[\d.,]*)[\^_]\{([\d.,]+)\}([\d.,]*)", read):
        for whole in numbers(before + mark + after) & lost:
            lost -= Counter([whole])
            new -= numbers(f"{before} {mark} {after}")
            parted += 1
    # A name over several columns is written once in each.
    names = numbers("\n".join(block.header.text for block in blocks if block.header))
    return list(lost.elements()), [each for each in new.elements() if each not in names or each not in theirs], parted


def misread_rows(text: str, blocks: list[Block]) -> tuple[int, list[str]]:
    """Return how many rows of amounts PDFium's text has, and those that no table holds under years."""
    rows = set()
    for block in blocks:
        if block.header:
            names = column_labels([read_cells(line) for line in block.header.text.split("\n")])[1:]
            if len(set(names)) == len(names) and all(len(YEAR.findall(name)) == 1 for name in names):
                lines = SUPERSCRIPT.sub("", block.text).replace("$", "").replace(" ", "").split("\n")
                rows |= {tuple(filter(None, read_cells(line)[1:])) for line in lines}
    count, missed = 0, []
    for line in text.splitlines():
        words = line.replace("$", " ").replace(" )", ")").split()
        ending = tuple(words[max((at + 1 for at, word in enumerate(words) if not AMOUNT.fullmatch(word)), default=0) :])
        if len(ending) > 1 and not all(map(YEAR.fullmatch, ending)):
            count += 1
            if ending not in rows and ending[1:] not in rows:  # The label may end in a number.
                missed.append(line)
    return count, missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Read only every nth page, and the statements.")
    parser.add_argument("--show", action="store_true", help="List what differs.")
    options = parser.parse_args()
    total: Counter[str] = Counter()
    seconds, bare, quick = [], 0.0, 0.0
    for path in sorted(options.folder.glob("*.pdf")):
        start = time.process_time()
        texts = [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path)]
        middle = time.process_time()
        total["pages"] += len(list(page_words(path)))
        bare, quick = bare + middle - start, quick + time.process_time() - middle
        for number, text in enumerate(texts, 1):
            is_statement = bool(TITLE.search(text[:400]) and re.search(r"(?im)^net (?:income|\(?loss).*\d", text))
            if number % options.every and not is_statement:
                continue
            start = time.process_time()
            blocks = page_blocks(path, number)
            seconds.append(time.process_time() - start)
            lost, new, parted = compare(text, blocks)
            rows, missed = misread_rows(text, blocks) if is_statement else (0, [])
            total.update(figures=numbers(text).total(), lost=len(lost), new=len(new), parted=parted, rows=rows)
            total.update(statements=int(is_statement), tables=int(is_statement and not missed))
            if options.show and (lost or new or missed):
                print(f"{path.name} page {number}: lost {lost[:8]}, new {new[:8]}, misread {missed[:3]}")
    print("{figures:,} figures: {lost} lost, {new} new, {parted} parted from a superscript".format_map(total))
    print("{tables} of {statements} statement pages read as tables with their years ({rows} rows)".format_map(total))
    print(f"words of {total['pages']} pages: {quick:.1f} CPU s, {quick / bare:.2f} times bare pypdfium2")
    median, high = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
    print(f"layout of a page, in CPU s: median {median:.3f}, 99th percentile {high:.3f}, most {max(seconds):.3f}")


if __name__ == "__main__":
    main()
