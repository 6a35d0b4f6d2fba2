"""The page: its own files, and a copy of one run with every part that it could ask the server for."""

import base64
import functools
import hashlib
import re
from importlib import resources

from depone.control.pages import MAX_SAVED_PAGES, CitedPages
from depone.core.attachments import attachments_in
from depone.core.encoding import Json, dumps
from depone.store.store import Store
from depone.viewer.parts import RunParts

TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
STYLES = ("base.css", "run.css", "citation.css", "ask.css")
ENTRY = "main.js"

POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
"""Nothing may load, and no text may become markup. Each way of delivering the page adds only its own files."""

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)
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


async def saved_page(store: Store, run_id: str) -> str:
    script, style = _bundle(), "".join(files()[name] for name in STYLES)
    policy = f"{POLICY}; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:"
    data = dumps(await _everything(store, run_id)).replace("<", "\\u003c")  # so that nothing in it can end its element
    return html(
        [f'<meta http-equiv="Content-Security-Policy" content="{policy}">', f"<style>{style}</style>"],
        [f'<script type="application/json" id="saved">{data}</script>', f'<script type="module">{script}</script>'],
    )


async def _everything(store: Store, run_id: str) -> Json:
    info = await store.get(run_id)
    run = RunParts(store, info, CitedPages.from_own_sources(info))
    await run.refresh(info)
    parts: Json = {name: await run.part(name) for name in ("board", "messages", "usage", "diagnosis")}
    for span in run.trace.spans.values():
        step = parts[f"steps/{span.number}"] = await run.part(f"steps/{span.number}")
        needs = [f"definitions/{step['definition']}"] if "definition" in step else []
        needs += [f"citations/{span.number}"] if step.get("result", {}).get("citations") else []
        needs += [f"images/{attachment.id}" for attachment in attachments_in(step)]
        parts |= {name: await run.part(name) for name in needs if name not in parts}
    return {"overview": await run.overview(), "parts": parts | await _cited_pages(run, parts.get("citations/0", []))}


async def _cited_pages(run: RunParts, citations: list[Json]) -> Json:
    """Return the pages that the answer cites. Each picture is held once, by the first citation of it."""
    pages: Json = {}
    holders: dict[str, str] = {}
    for number, citation in enumerate(citations, 1):
        if citation["has_page"] and len(holders) < MAX_SAVED_PAGES:
            name = f"pages/0/{number}"
            page = pages[name] = await run.part(name)
            if "image" in page and holders.setdefault(page["image"], name) != name:
                page["same_as"] = holders[page.pop("image")]
    return pages


def _bundle() -> str:
    """Return the modules as one script, each in a scope of its own. They use only named imports, and have no cycles."""
    scopes: dict[str, str] = {}

    def include(name: str) -> None:
        source = files()[name]
        for _, needed in _IMPORT.findall(source):
            if needed not in scopes:
                include(needed)
        exported = ", ".join(export for _, export in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
        scopes[name] = f'modules["{name}"] = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();\n'

    include(ENTRY)
    return "const modules = {};\n" + "".join(scopes.values())


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
