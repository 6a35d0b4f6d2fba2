"""The cited document: reading a model's Markdown, checking it, and rendering any answer for a reader.

`marks` and `parse` read a reply, `scope` works out what each mark covers, and `draft` checks it. `layout` turns an
outcome into a page with numbered sources, which `markdown`, `html` and `word` render.
"""
