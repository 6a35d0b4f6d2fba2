"""Reading PDFs with PDFium, at two levels.

`page_words` is quick and gives an index the words of each page. `page_blocks` is faithful and gives the headings,
paragraphs and tables of one page, for use as evidence.
"""

from depone.documents.pdf.document import PdfInfo, pdf_info
from depone.documents.pdf.pages import ocr_blocks, page_blocks, page_layout, pdf_blocks
from depone.documents.pdf.words import PageState, PageWords, page_problems, page_words

__all__ = [
    "PageState",
    "PageWords",
    "PdfInfo",
    "ocr_blocks",
    "page_blocks",
    "page_layout",
    "page_problems",
    "page_words",
    "pdf_blocks",
    "pdf_info",
]
