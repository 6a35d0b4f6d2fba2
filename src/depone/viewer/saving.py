"""One run as one file: the viewer's own code, with every part that it could ask the server for."""

import base64
import hashlib
import re

from depone.core.encoding import Json, dumps
from depone.store.store import Store
from depone.viewer.assets import ENTRY, POLICY, STYLES, files, html
from depone.viewer.parts import RunParts

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


async def saved_page(store: Store, run_id: str) -> str:
    script, style = _bundle(), "".join(files()[name] for name in STYLES)
    policy = f"{POLICY}; script-src {_hash(script)}; style-src {_hash(style)}"
    data = dumps(await _everything(store, run_id)).replace("<", "\\u003c")  # so that nothing in it can end its element
    return html(
        [f'<meta http-equiv="Content-Security-Policy" content="{policy}">', f"<style>{style}</style>"],
        [f'<script type="application/json" id="saved">{data}</script>', f'<script type="module">{script}</script>'],
    )


async def _everything(store: Store, run_id: str) -> Json:
    info = await store.get(run_id)
    run = RunParts(store, info)
    await run.refresh(info)
    parts: Json = {name: await run.part(name) for name in ("board", "messages", "usage", "diagnosis")}
    for span in run.trace.spans.values():
        step = parts[f"steps/{span.number}"] = await run.part(f"steps/{span.number}")
        needs = [f"definitions/{step['definition']}"] if "definition" in step else []
        needs += [f"citations/{span.number}"] if step.get("result", {}).get("citations") else []
        parts |= {name: await run.part(name) for name in needs if name not in parts}
    return {"overview": await run.overview(), "parts": parts}


def _bundle() -> str:
    """The modules as one script, each in a scope of its own. They use only named imports, and have no cycles."""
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
