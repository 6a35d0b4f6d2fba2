"""Small PDFs, written by hand so that a test shows exactly what is drawn where."""

FONTS = {
    "F": "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    "B": "<</Type/Font/Subtype/Type1/BaseFont/Helvetica-Bold>>",
    # Glyph numbers with no Unicode map.
    "U": "<</Type/Font/Subtype/Type0/BaseFont/Plain/Encoding/Identity-H/DescendantFonts[<</Type/Font"
    "/Subtype/CIDFontType2/BaseFont/Plain/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]>>",
    # A bar at code 3, with no Unicode map. Object 3 draws it.
    "M": "<</Type/Font/Subtype/Type3/FontBBox[0 0 600 600]/FontMatrix[.001 0 0 .001 0 0]/CharProcs<</C0 3 0 R>>"
    "/Encoding<</Differences[3/C0]>>/FirstChar 3/LastChar 3/Widths[600]>>",
    # The letters A to F mean 返金は五日後, and G is a minus sign. Each is one em wide.
    "J": "<</Type/Font/Subtype/Type1/BaseFont/Plain/FirstChar 65/LastChar 71"
    "/Widths[1000 1000 1000 1000 1000 1000 1000]/ToUnicode 4 0 R>>",
}
PICTURE = "q 612 0 0 792 0 0 cm BI /W 1/H 1/BPC 8/CS/G ID x EI Q\n"
_MAP = "".join(f"<{65 + at:02x}><{ord(each):04x}>" for at, each in enumerate("返金は五日後−"))


def at(x, y, text, size=10, font="F"):
    return f"BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n"


def lines(x, y, *texts):
    return "".join(at(x, y - 12 * number, text) for number, text in enumerate(texts))


def table(y, *rows, columns=(72, 260, 340, 420, 500), step=16):
    """Draw rows cell by cell. The lines of a wrapped cell are parted by "\\n", and rows are aligned at the top."""
    content = ""
    for row in rows:
        content += "".join(lines(x, y, *cell.split("\n")) for x, cell in zip(columns, row, strict=False) if cell)
        y -= step + 12 * max(cell.count("\n") for cell in row)
    return content


def rule(left, y, right):
    return f"{left} {y} {right - left} 0.5 re f\n"


def write_pdf(folder, *pages, page="", catalog="", trailer="", size=(612, 792)):
    """Each page is its content. `page`, `catalog` and `trailer` add entries to those dictionaries."""
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    fonts = "".join(f"/{name}{font}" for name, font in FONTS.items())
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/Resources<</Font<<{fonts}>>>>>>",
        _stream("600 0 0 0 600 600 d1 50 280 500 70 re f"),
        _stream(f"begincmap 1 begincodespacerange<00><ff>endcodespacerange 7 beginbfchar{_MAP}endbfchar endcmap"),
    ]
    for content in pages:
        box = f"/MediaBox[0 0 {size[0]} {size[1]}]"
        objects += [f"<</Type/Page/Parent 2 0 R{box}/Contents {len(objects) + 2} 0 R{page}>>", _stream(content)]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    path = folder / "a.pdf"
    path.write_bytes(f"%PDF-1.7\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode("cp1252"))
    return path


def _stream(content):
    return f"<</Length {len(content)}>>stream\n{content}\nendstream"
