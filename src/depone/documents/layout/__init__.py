"""Working out headings, paragraphs and tables from where the words stand on a page.

The words come from a PDF's text layer or from OCR. They are joined into phrases (`phrases`), parted into columns of
text (`columns`), and read as tables (`cells`, `tables`, `rows`, `grid`, `names`) or as prose (`prose`). `page` gives
the blocks.

Distances are compared in ems, that is, in multiples of the font size, so that the scale of a page does not matter.
"""
