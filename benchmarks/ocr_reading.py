"""How much of a page OCR reads back from a poor scan of it, and at what cost.

    python benchmarks/ocr_reading.py report.pdf:32 release.pdf:1 [--tesseract]

Each page is drawn at 200 dots an inch, turned by 0.7 degrees, blurred and saved as a JPEG of quality 50. Numbers and
words count as read if they come back as PDFium has them in the page's text. A cell counts if it comes back in a row
with the same label and in the same column as in the layout of the original page.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pypdfium2
from PIL import Image, ImageFilter

from depone.documents.blocks import Block
from depone.documents.cells import read_cells
from depone.documents.headers import is_figure
from depone.documents.pdf import page_blocks
from depone.documents.readers.formats import read_blocks

KINDS = {"numbers": re.compile(r"\d+(?:[.,]\d+)*"), "words": re.compile(r"[A-Za-z]+")}


def cells(blocks: Iterable[Block]) -> Counter[tuple[str, int, str]]:
    rows = (read_cells(line) for block in blocks if block.kind == "rows" for line in block.text.split("\n"))
    return Counter(
        (re.sub(r"\W", "", row[0]), column, re.sub(r"[ $]", "", cell))
        for row in rows
        for column, cell in enumerate(row)
        if is_figure(cell)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="+", metavar="FILE:PAGE")
    parser.add_argument("--tesseract", action="store_true", help="Measure the tesseract command instead.")
    options = parser.parse_args()
    expected: Counter[str] = Counter()
    found: Counter[str] = Counter()
    seconds = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        scan = Path(scratch) / "scan.jpg"
        for name, _, number in (page.rpartition(":") for page in options.pages):
            page = pypdfium2.PdfDocument(name)[int(number) - 1]
            picture = page.render(scale=200 / 72, grayscale=True).to_pil()
            picture = picture.rotate(0.7, Image.Resampling.BICUBIC, fillcolor=255)
            picture.filter(ImageFilter.GaussianBlur(0.6)).save(scan, quality=50)
            seconds -= sum(os.times()[:4])
            if options.tesseract:
                command, one_thread = ["tesseract", scan, "-", "--psm", "6"], os.environ | {"OMP_THREAD_LIMIT": "1"}
                blocks = [Block(subprocess.check_output(command, env=one_thread, text=True))]
            else:
                blocks = list(read_blocks(scan))
            seconds += sum(os.times()[:4])
            texts = page.get_textpage().get_text_range(), "\n".join(block.text for block in blocks)
            pairs = {kind: [Counter(pattern.findall(text)) for text in texts] for kind, pattern in KINDS.items()}
            if not options.tesseract:
                pairs["cells"] = [cells(page_blocks(Path(name), int(number))), cells(blocks)]
            for kind, (true, read) in pairs.items():
                expected[kind] += true.total()
                found[kind] += (true & read).total()
    shares = ", ".join(f"{found[kind]} of {count} {kind}" for kind, count in expected.items())
    print(f"{shares}; {seconds / len(options.pages):.1f} CPU s a page")


if __name__ == "__main__":
    main()
