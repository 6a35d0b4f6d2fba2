"""The cited document: reading a model's Markdown, checking it, and rendering any answer for a reader.

`findings` gives a writer ids to cite. `marks` and `parse` read its reply, `scope` works out what each mark covers, and
`draft` has it checked and corrected. `layout` turns an outcome into a page with numbered sources, which `markdown`,
`html` and `word` render.
"""
