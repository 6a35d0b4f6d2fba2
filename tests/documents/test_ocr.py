"""Scans and photos are read by the real OCR engine. The pictures are tiny, since OCR is slow."""

import pypdfium2
import pytest
from PIL import Image

from depone.documents.limits import UnreadableError
from depone.documents.pdf import page_layout
from depone.documents.readers.formats import read_blocks
from tests.documents.pdf.making import at, table, write_pdf


def draw(folder, content, size):
    with pypdfium2.PdfDocument(write_pdf(folder, content, size=size)) as document:
        return document[0].render(scale=2.5).to_pil().convert("RGB")


@pytest.mark.parametrize("turn", [0, 90, 180])
def test_a_photo_of_a_table_is_read_as_a_table_whichever_way_up_it_is(tmp_path, turn):
    rows = ("Entry", "Debit", "Credit"), ("Alpha", "300", ""), ("Bravo", "", "47.50")
    picture = draw(tmp_path, table(50, *rows, columns=(10, 70, 130)), (170, 70))
    picture.rotate(turn, expand=True).save(tmp_path / "a.jpg")
    (block,) = read_blocks(tmp_path / "a.jpg")
    assert block.text == "| Entry | Debit | Credit |\n| Alpha | 300 |  |\n| Bravo |  | 47.50 |"
    assert block.evidence("a.jpg").ocr


def test_the_frames_of_a_tiff_file_are_pages(tmp_path):
    first, second = (draw(tmp_path, at(10, 10, text), (90, 30)) for text in ("Invoice 2041", "Total 821.14"))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    found = [(block.page, block.text) for block in read_blocks(tmp_path / "a.tif")]
    assert found == [(1, "Invoice 2041"), (2, "Total 821.14")]


def test_a_scanned_pdf_is_read_and_its_words_have_boxes(tmp_path):
    draw(tmp_path, at(10, 10, "Refunds take nine days."), (400, 30)).save(path := tmp_path / "scan.pdf", resolution=300)
    assert [(block.page, block.ocr, block.text) for block in read_blocks(path)] == [
        (1, True, "Refunds take nine days.")
    ]
    box = page_layout(path, 1, ocr=True).words[0][0].box
    assert (box.left, box.right) == pytest.approx((10 / 400, 47 / 400), abs=0.015)


def test_without_the_extra_a_picture_is_named_with_the_command_that_fixes_it(tmp_path, without_ocr):
    Image.new("L", (50, 50)).save(tmp_path / "a.png")
    with pytest.raises(UnreadableError, match=r"it is a picture; .* pip install '\.\[ocr\]'"):
        list(read_blocks(tmp_path / "a.png"))


@pytest.mark.parametrize(
    ("size", "cause"), [((50, 50), "OCR found no text"), ((3000, 2), "OCR found no text"), ((10_000, 10_000), "limit")]
)
def test_a_picture_with_no_text_or_too_many_pixels_is_named(tmp_path, size, cause):
    Image.new("1", size, 1).save(tmp_path / "a.png")
    with pytest.raises(UnreadableError, match=cause):
        list(read_blocks(tmp_path / "a.png"))
