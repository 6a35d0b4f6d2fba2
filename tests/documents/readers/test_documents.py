import re
import zipfile
from email.message import EmailMessage

import pytest
import xlsxwriter

from depone import ToolError
from depone.documents.ocr import ocr_advice
from depone.evidence.quotes import locate
from depone.tools import files


def cite(path, quote):
    """Where a claim that quoted these words would point."""
    return next((found.place for passage in files(path).passages() if (found := locate(quote, passage))), None)


async def notices(folder):
    said = []
    async with files(folder, allow_empty=True).open(said.append):
        return said


def pdf(*pages, trailer=""):
    """A page is its text, or None for a picture."""
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for text in pages:
        content = "BI /W 1/H 1/BPC 8/CS/G ID x EI" if text is None else f"BT /F 9 Tf 9 99 Td ({text}) Tj ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode()


async def test_a_pdf_is_cited_by_page_and_its_scanned_pages_are_named(tmp_path, without_ocr):
    (tmp_path / "a.pdf").write_bytes(pdf("Cover", None, "Refunds take five days."))
    assert cite(tmp_path, "take five days") == "a.pdf, page 3"
    assert await notices(tmp_path) == [f'Not read: "a.pdf": scanned page 2; {ocr_advice()}.']


async def test_scanned_encrypted_damaged_and_oversized_files_are_named_and_the_rest_go_on(tmp_path, without_ocr):
    lock = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"
    ole = b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le")
    cases = {
        "a.pdf": (pdf(None), "it is a scan"),
        "b.pdf": (pdf("secret", trailer=lock), "it is encrypted"),
        "c.pdf": (b"%PDF-1.4 cut", "it is damaged"),
        "d.docx": (ole, "it is encrypted"),
        "e.xlsx": (b"PK\x03\x04 cut", "it is damaged"),
        "f.log.gz": (b"plain", "it is damaged"),
    }
    for name, (data, _) in cases.items():
        (tmp_path / name).write_bytes(data)
    with zipfile.ZipFile(tmp_path / "g.pptx", "w") as bomb:
        bomb.writestr("slide.xml", "x")
        bomb.getinfo("slide.xml").file_size = 300_000_000
    (tmp_path / "good.txt").write_text("fine")
    causes = [cause for _, cause in cases.values()] + ["limit of 200 MB"]
    assert [cause in notice for cause, notice in zip(causes, await notices(tmp_path), strict=True)] == [True] * 7
    assert files(tmp_path).sources() == ["good.txt"]


async def test_pages_and_sheets_are_read_by_name(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("one", "two", "three"))
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        for name in ("Q1", "Q2"):
            book.add_worksheet(name).write_column("A2", ["item", f"{name} a", f"{name} b"])
    async with files(tmp_path).open(print) as tools:
        read = next(tool for tool in tools if tool.name == "read_file")
        assert [(found.page, found.text) for found in read("a.pdf", page=2).evidence] == [(2, "two")]
        assert [(f.row, f.text) for f in read("b.xlsx", 4, sheet="q2").evidence] == [(2, "| item |"), (4, "| Q2 b |")]
        assert 'Read on with sheet="Q2", start=2' in read("b.xlsx", lines=3).text
        with pytest.raises(ToolError, match="Sheets: Q1, Q2"):
            read("b.xlsx", sheet="Q3")
        with pytest.raises(ToolError, match="last page with text is 3"):
            read("a.pdf", page=9)


def test_a_page_is_cited_at_the_line_of_its_source(tmp_path):
    (tmp_path / "a.html").write_text(
        "<style>\np { a: b }</style><script>var hidden = 'in the script'</script>\n"
        "<!-- not\nshown at all -->\n"
        "<p\n class=x>Re<b>funds</b>&nbsp;take&#10;5 &amp; more\n"
        "days at most.</p><h2>Fees</h2><table><tr><td>Fee</td><td>is</td>\n\n"
        "<td>4 euros in all"
    )
    assert cite(tmp_path, "Refunds take 5 & more days") == "a.html:6"
    assert cite(tmp_path, "days at most.") == cite(tmp_path, "Fee is 4 euros") == "a.html:7"
    assert cite(tmp_path, "euros in all") == "a.html:9"
    assert cite(tmp_path, "in the script") is cite(tmp_path, "shown at all") is None


@pytest.mark.parametrize("subtype", ["plain", "html"])
@pytest.mark.parametrize("transfer", ["8bit", "quoted-printable", "base64"])
def test_mail_is_cited_at_the_files_line_unless_it_has_none(tmp_path, transfer, subtype):
    message = EmailMessage()
    message["Received"] = "from a relay"
    message["Subject"] = "Café hours have changed"
    words = [f"w{n:03}é" for n in range(90)]
    message.set_content("Hello,\n\n" + " ".join(words), subtype=subtype, cte=transfer)
    message.add_attachment("Soup", filename="menu.txt")
    raw = message.as_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "a.eml").write_bytes(raw)
    assert cite(tmp_path, "Café hours have changed") == "a.eml:2"
    for n in range(0, 87, 3):
        start = re.search(b"(?:=\r\n)?".join(bytes([c]) for c in words[n][:4].encode()), raw)
        line = None if transfer == "base64" else raw.count(b"\n", 0, start.start()) + 1
        assert cite(tmp_path, " ".join(words[n : n + 3])) == (
            f"a.eml:{line}" if line else "a.eml, Café hours have changed"
        )
