import io

import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI

from depone.tools import UnreadableError
from tests.documents.readers.reading import PICTURE, lines, read

TITLE_ONLY, BLANK = 5, 6


@pytest.fixture
def deck():
    return pptx.Presentation()


def add_slide(deck, layout=BLANK):
    return deck.slides.add_slide(deck.slide_layouts[layout])


def saved(deck):
    deck.save(stream := io.BytesIO())
    return stream.getvalue()


def test_a_slide_is_read_with_its_title_groups_tables_and_notes(tmp_path, deck):
    add_slide(deck)
    slide = add_slide(deck, TITLE_ONLY)
    slide.shapes.title.text = "Plan"
    paragraph = slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, style in [("It costs $500", {}), ("1", {"baseline": "30000"}), (" or 9", {"strike": "sngStrike"})]:
        (run := paragraph.add_run()).text = text
        run._r.get_or_add_rPr().attrib.update(style)
    table = slide.shapes.add_table(3, 3, 0, 0, 9, 9).table
    for (row, column), text in {(0, 1): "Sales", (1, 1): "2022", (1, 2): "2021", (2, 0): "Tea", (2, 2): "5"}.items():
        table.cell(row, column).text = text
    table.cell(0, 1).merge(table.cell(0, 2))
    slide.notes_slide.notes_text_frame.text = "Mention the plant"
    rows = ["|  | Sales | Sales |", "|  | 2022 | 2021 |", "| Tea |  | 5 |"]
    assert lines(tmp_path / "a.pptx", saved(deck)) == ["Plan", "It costs $500^{1}", *rows, "Mention the plant"]
    assert {(block.page, block.heading) for block in read(tmp_path / "a.pptx")[0]} == {(2, "Plan")}


def test_a_chart_is_read_as_its_table(tmp_path, deck):
    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("Share", [0.3, 0.7])
    chart = add_slide(deck).shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data).chart
    chart.chart_title.text_frame.text = "Sales by region"
    block = read(tmp_path / "a.pptx", saved(deck))[0][-1]
    assert block.caption == "Chart: Sales by region"
    assert block.text == "| Category | Share |\n| North | 30% |\n| South | 70% |"


def test_smartart_is_read(tmp_path, deck):
    slide = add_slide(deck)
    spaces = pptx.oxml.ns.nsdecls("a", "p", "r") + ' xmlns:d="http://schemas.openxmlformats.org/drawingml/2006/diagram"'
    point = "<d:pt><d:t><a:p><a:r><a:t>Interview</a:t></a:r></a:p></d:t></d:pt>"
    model = f"<d:dataModel {spaces}><d:ptLst>{point}</d:ptLst></d:dataModel>"
    part = Part(PackURI("/ppt/diagrams/data1.xml"), "text/xml", slide.part.package, model.encode())
    link = slide.part.relate_to(part, pptx.opc.constants.RELATIONSHIP_TYPE.DIAGRAM_DATA)
    frame = f"<p:graphicFrame {spaces}><a:graphic><d:relIds r:dm='{link}'/></a:graphic></p:graphicFrame>"
    slide.shapes._spTree.append(pptx.oxml.parse_xml(frame))
    assert lines(tmp_path / "a.pptx", saved(deck)) == ["Interview"]


def test_slides_of_pictures_are_named(tmp_path, deck):
    add_slide(deck).shapes.add_picture(io.BytesIO(PICTURE), 0, 0)
    with pytest.raises(UnreadableError, match="only pictures"):
        read(tmp_path / "a.pptx", saved(deck))
    add_slide(deck, TITLE_ONLY).shapes.title.text = "Thanks"
    assert read(tmp_path / "a.pptx", saved(deck))[1] == ["slide 1, which holds only pictures"]
