"""Whether search finds a known fact in each of a folder's documents, at the right position.

    python benchmarks/document_facts.py document_facts.jsonl

Rows need `file` (relative to the data file), `question` and `evidence`. Each question is searched against all the
files. The position of the quoted evidence is then checked against the file without Depone's readers, except that a
PDF's page is read with the same PDFium.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import zipfile
from pathlib import Path

from depone.core.claims import Citation
from depone.evidence.quotes import locate
from depone.tools import files


def holds(path: Path, citation: Citation) -> bool:
    first_word = citation.quote.split()[0]
    if citation.page:
        import pypdfium2

        return citation.quote in pypdfium2.PdfDocument(path)[citation.page - 1].get_textpage().get_text_bounded()
    if citation.row:
        import openpyxl

        cells = openpyxl.load_workbook(path, data_only=True)[citation.sheet][citation.row]
        return {part.strip() for part in citation.quote.split("|")} <= {str(cell.value).strip() for cell in cells}
    if citation.line:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
        return first_word in re.split(r"\r\n|\r|\n", text)[citation.line - 1]
    # A Word file has no lines, so only its text is checked.
    return citation.quote in re.sub("<[^>]+>", "", zipfile.ZipFile(path).read("word/document.xml").decode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    facts = [json.loads(line) for line in data.read_text(encoding="utf-8").split("\n") if line.strip()]
    folder = Path(os.path.commonpath([(data.parent / fact["file"]).parent for fact in facts]))
    right = 0
    with tempfile.TemporaryDirectory() as index:
        os.environ["DEPONE_INDEX_DIR"] = index
        sources = files(folder)
        sources.prepare(print)
        for fact in facts:
            path = data.parent / fact["file"]
            outcome = f"NOT FOUND in {path.name}"
            for k in range(1, 6):
                passages = [found for found in sources.search(fact["question"], k) if folder / found.source == path]
                if citation := next(filter(None, (locate(fact["evidence"], found) for found in passages)), None):
                    right += (is_right := holds(path, citation))
                    outcome = f"rank {k}, {'right' if is_right else 'WRONG'} position: {citation.place}"
                    break
            print(outcome)
    print(f"{right} of {len(facts)} found in the top 5, at the right position")
    sys.exit(right < len(facts))


if __name__ == "__main__":
    main()
