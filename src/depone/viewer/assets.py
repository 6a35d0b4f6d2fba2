"""The page's own files."""

import functools
from importlib import resources

TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
STYLES = ("base.css", "run.css")
ENTRY = "main.js"

POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
"""Nothing may load, and no text may become markup. Each way of delivering the page adds only its own files."""

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>Depone</title>
{head}
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
{body}
</body>
</html>
"""


@functools.cache
def files() -> dict[str, str]:
    folder = resources.files("depone.viewer") / "static"
    return {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.name.rpartition(".")[2] in TYPES}


def html(head: list[str], body: list[str]) -> str:
    return _PAGE.format(head="\n".join(head), body="\n".join(body))
