import base64
import gzip
import io
import struct
import zipfile
from email.message import EmailMessage

import pytest

from depone.documents.readers.containers import unpack
from depone.tools import UnreadableError
from tests.documents.readers.reading import compound_file, lines, read, zipped


def members(path, content):
    """Return the content of each member by its name, and the warnings."""
    path.write_bytes(content)
    warnings = []
    found = list(unpack(path, path.parent / "out", warnings.append))
    assert {member.path.parent for member in found} <= {path.parent / "out"}
    return {member.name: member.path.read_bytes() for member in found}, warnings


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [("iso-8859-8-i", "iso-8859-8", "ההחזר"), ("windows-874", "cp874", "คืนเงิน"), ("gb2312", "gbk", "請保留收據")],
)
def test_mail_is_read_under_the_charset_labels_that_programs_write(tmp_path, label, codec, text):
    encoded = base64.b64encode(text.encode(codec)).decode()
    raw = f"Subject: =?{label}?B?{encoded}?=\nContent-Type: text/plain; charset={label}\n"
    raw += f"Content-Transfer-Encoding: base64\n\n{encoded}"
    assert lines(tmp_path / "a.eml", raw) == [f"Subject: {text}", text]


def test_an_email_names_its_attachments_and_gives_them_as_members(tmp_path):
    inner, message = EmailMessage(), EmailMessage()
    inner["Subject"] = "Old"
    inner.add_attachment("deep", filename="deep.txt")
    message.set_content("See attached.")
    message.add_related(b"logo", "image", "png", cid="<logo>")
    for text in ("first", "second"):
        message.add_attachment(text, filename="../Menü.txt")
    message.add_attachment(inner)
    found, warnings = members(tmp_path / "a.eml", message.as_bytes())
    assert (list(found), warnings) == (["Menü.txt", "Menü (2).txt", "Old.eml", "Old.eml/deep.txt"], [])
    assert (found["Menü (2).txt"], found["Old.eml/deep.txt"]) == (b"second\n", b"deep\n")
    assert lines(tmp_path / "a.eml") == ["See attached.", *["Attachment: ../Menü.txt"] * 2, "Attachment: Old.eml"]


def test_the_html_form_of_an_email_is_read_when_only_it_has_the_columns(tmp_path):
    message = EmailMessage()
    message.set_content("Entry Debit Credit\nRent 300")
    message.add_alternative("<table><tr><td>Entry<td>Debit<td>Credit<tr><td>Rent<td><td>300</table>", subtype="html")
    assert lines(tmp_path / "a.eml", message.as_bytes())[-1] == "| Rent |  | 300 |"


def outlook_storage(header_bytes, properties, **storages):
    """Lay out properties as [MS-OXMSG] does: a table of them, and a stream for each string and each blob."""
    table, streams = bytes(header_bytes), {}
    for id, value in properties.items():
        kind = {int: 0x03, str: 0x1F, bytes: 0x102}[type(value)]
        if kind != 0x03:
            streams[f"__substg1.0_{id:04X}{kind:04X}"] = value.encode("utf-16-le") if kind == 0x1F else value
        table += struct.pack("<HHIQ", kind, id, 6, value if kind == 0x03 else 0)
    return {"__properties_version1.0": table, **streams, **storages}


def test_an_outlook_message_reads_as_an_email_does(tmp_path):
    inner = {"__substg1.0_3701000D": outlook_storage(24, {0x37: "Earlier", 0x1000: "It was 9."})}
    parts = {
        "__recip_version1.0_#00000000": outlook_storage(8, {0x0C15: 1, 0x3001: "Zoë", 0x39FE: "zoe@example.com"}),
        "__attach_version1.0_#00000000": outlook_storage(8, {0x3705: 1, 0x3707: "fees.csv", 0x3701: b"fee\n5\n"}),
        "__attach_version1.0_#00000001": outlook_storage(8, {0x3705: 5, 0x3001: "Earlier"}, **inner),
    }
    properties = {0x37: "Café", 0x1000: "The fee is 5 €.\r\n", 0x0C1A: "Ann", 0x0C1F: "ann@example.com"}
    found, _ = members(tmp_path / "a.msg", compound_file(outlook_storage(32, properties, **parts)))
    assert lines(tmp_path / "a.msg") == [
        *('From: "Ann" <ann@example.com>', "To: Zoë <zoe@example.com>", "Subject: Café"),
        *("The fee is 5 €.", "Attachment: fees.csv", "Attachment: Earlier.eml"),
    ]
    assert {block.line for block in read(tmp_path / "a.msg")[0]} == {None}
    assert found["fees.csv"] == b"fee\n5\n"
    assert lines(tmp_path / "b.eml", found["Earlier.eml"]) == ["Subject: Earlier", "It was 9."]


def test_a_zip_gives_its_files_under_safe_names_and_lists_them(tmp_path):
    content = {"../../up.txt": "a", "dir\\b.md": "b", "__MACOSX/._b.md": "", ".env": "", "in.zip": zipped({"c": "c"})}
    found, warnings = members(tmp_path / "a.zip", zipped(content))
    assert (list(found), warnings) == (["up.txt", "dir/b.md", "in.zip", "in.zip/c"], [])
    assert lines(tmp_path / "a.zip") == ["A ZIP archive of 3 files.", "up.txt", "dir/b.md", "in.zip"]


def test_nesting_past_the_limit_and_a_damaged_member_are_named_and_the_rest_go_on(tmp_path):
    nested = b"bottom"
    for name in ("a.txt", "d.zip", "c.zip"):
        nested = zipped({name: nested})
    found, warnings = members(tmp_path / "a.zip", zipped({"b.zip": nested, "bad.zip": "x", "ok.txt": "fine"}))
    assert list(found) == ["b.zip", "b.zip/c.zip", "b.zip/c.zip/d.zip", "bad.zip", "ok.txt"]
    assert "more than 3 containers deep" in warnings[0] and "bad.zip, because it is damaged" in warnings[1]


def declaring(size):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "x")
        archive.getinfo("a.txt").file_size = size
    return stream.getvalue()


def test_the_limits_on_size_and_count_hold_over_all_levels(tmp_path):
    with pytest.raises(UnreadableError, match="limit of 200 MB"):
        members(tmp_path / "a.zip", declaring(201_000_000))
    with pytest.raises(UnreadableError, match="limit of 10,000 files"):
        members(tmp_path / "a.zip", zipped(dict.fromkeys(map(str, range(10_001)), "")))
    _, warnings = members(tmp_path / "a.zip", zipped(dict.fromkeys(("1.zip", "2.zip"), declaring(150_000_000))))
    assert warnings[-1] == "2.zip, because it unpacks to more than the limit of 200 MB"
    found, (warning,) = members(tmp_path / "a.zip", zipped({"a.log.gz": gzip.compress(bytes(1_000_000)) * 201}))
    assert not found and "limit of 200 MB" in warning
