import io

import docx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from depone import Citation
from depone.tools import UnreadableError
from tests.documents.readers.reading import PICTURE, lines, read

SPACES = nsdecls("w", "m", "r") + ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'


def xml(text):
    return list(parse_xml(f"<w:x {SPACES}>{text}</w:x>"))


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t xml:space='preserve'>{text}</w:t></w:r>"


def math(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


def saved(document):
    document.save(stream := io.BytesIO())
    return stream.getvalue()


BOX = f"<w:pict><w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent></w:pict>"
FIELD = "<w:r><w:fldChar w:fldCharType='begin'><w:ffData>{}</w:ffData></w:fldChar></w:r>"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (run("$500") + run("1", "<w:vertAlign w:val='superscript'/>"), ["$500^{1}"]),
        (run("10") + run("-", "<w:position w:val='6'/>") + run("6", "<w:position w:val='6'/>"), ["10^{-6}"]),
        (run("9", "<w:strike/>") + run("8", "<w:vanish/>") + run("5", "<w:strike w:val='0'/>"), ["5"]),
        (f"<w:del>{run('nine')}</w:del><w:ins>{run('five')}</w:ins>", ["five"]),
        ("<w:r><w:sym w:font='Symbol' w:char='F02D'/></w:r>" + run("5"), ["−5"]),
        (f"<m:oMath><m:f><m:num>{math('a+1')}</m:num><m:den>{math('2')}</m:den></m:f></m:oMath>", ["(a+1)/2"]),
        (f"<m:oMath><m:sSup><m:e>{math('10')}</m:e><m:sup>{math('6')}</m:sup></m:sSup></m:oMath>", ["10^{6}"]),
        (
            run("Text") + f"<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>"
            "</mc:AlternateContent></w:r>",
            ["Text", "Boxed"],
        ),
        (FIELD.format("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>") + run(" Pets"), ["☒ Pets"]),
        (
            FIELD.format("<w:ddList><w:result w:val='1'/><w:listEntry w:val='A'/><w:listEntry w:val='B'/></w:ddList>"),
            ["B"],
        ),
        (f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Click')}</w:sdtContent></w:sdt>", []),
    ],
    ids=range(11),
)
def test_a_paragraph_reads_as_word_shows_it(tmp_path, content, expected):
    document = docx.Document()
    document.add_paragraph()._p.extend(xml(content))
    assert lines(tmp_path / "a.docx", saved(document)) == expected


def test_clauses_have_their_numbers(tmp_path):
    document = docx.Document()
    styles = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "(%3)")]
    levels = "".join(
        f"<w:lvl w:ilvl='{at}'><w:start w:val='1'/><w:numFmt w:val='{style}'/><w:lvlText w:val='{text}'/></w:lvl>"
        for at, (style, text) in enumerate(styles)
    )
    document.part.numbering_part.element.extend(
        xml(
            f"<w:abstractNum w:abstractNumId='90'>{levels}</w:abstractNum>"
            "<w:num w:numId='90'><w:abstractNumId w:val='90'/></w:num><w:num w:numId='91'><w:abstractNumId w:val='90'/>"
            "<w:lvlOverride w:ilvl='0'><w:startOverride w:val='7'/></w:lvlOverride></w:num>"
        )
    )
    for name, level in [(90, 0), (90, 1), (90, 0), (90, 1), (90, 2), (90, 2), (91, 0), (91, 0)]:
        settings = document.add_paragraph("x")._p.get_or_add_pPr()
        settings.extend(xml(f"<w:numPr><w:ilvl w:val='{level}'/><w:numId w:val='{name}'/></w:numPr>"))
    document.add_paragraph("x", style="List Number")
    labels = [line.removesuffix(" x") for line in lines(tmp_path / "a.docx", saved(document))]
    assert labels == ["1.", "1.1", "2.", "2.1", "(i)", "(ii)", "7.", "8.", "1."]


def test_a_place_is_a_heading_and_a_paragraph(tmp_path):
    document = docx.Document()
    for text, style in [("Lease", "Heading 1"), ("Intro.", None), ("Rent", "Heading 2"), ("A.", None), ("B.", None)]:
        document.add_paragraph(text, style)
    last = read(tmp_path / "a.docx", saved(document))[0][-1].part(3, 5)
    citation = Citation(source="a.docx", quote=last.text, heading=last.heading, paragraph=last.paragraph)
    assert (last.text, last.heading, citation.place) == ("B.", "Lease > Rent", "a.docx, Rent, paragraph 2")


def test_a_table_keeps_merged_cells_in_their_columns(tmp_path):
    document = docx.Document()
    document.add_paragraph("Entries (in thousands):")
    rows = [["Entry", "Amount", ""], ["", "Debit", "Credit"], ["Rent", "300", ""], ["", "", "300"]]
    table = document.add_table(4, 3)
    for number, row in enumerate(rows):
        for column, text in enumerate(row):
            table.cell(number, column).text = text
    for first, last in [((0, 0), (1, 0)), ((0, 1), (0, 2)), ((2, 0), (3, 0))]:
        table.cell(*first).merge(table.cell(*last))
    block = read(tmp_path / "a.docx", saved(document))[0][-1]
    assert block.table_context == "Entries (in thousands):\n| Entry | Amount | Amount |\n| Entry | Debit | Credit |"
    assert block.text.split("\n")[2:] == ["| Rent | 300 |  |", "| Rent |  | 300 |"]


def test_footnotes_comments_and_headers_follow_the_body(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    paragraph = document.add_paragraph("The fee is 40")
    document.add_comment(paragraph.runs, text="Waived.", author="Ann")
    paragraph._p.extend(xml("<w:r><w:footnoteReference w:id='5'/></w:r>"))
    notes = f"<w:footnotes {SPACES}><w:footnote w:id='5'><w:p>{run('Net.')}</w:p></w:footnote></w:footnotes>"
    part = Part(PackURI("/word/footnotes.xml"), "text/xml", notes.encode(), document.part.package)
    document.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    assert lines(tmp_path / "a.docx", saved(document)) == [
        "The fee is 40^{1}",
        *("Footnotes", "^{1} Net."),
        *("Comments", 'Comment by Ann on "The fee is 40": Waived.'),
        *("Headers and footers", "Draft"),
    ]


def test_a_document_of_pictures_says_so(tmp_path):
    document = docx.Document()
    document.add_picture(io.BytesIO(PICTURE))
    with pytest.raises(UnreadableError, match="only pictures"):
        read(tmp_path / "a.docx", saved(document))
