"""What a tool returned, as the record that the model is shown."""

import contextlib
from typing import Any

from depone.core.claims import Evidence
from depone.core.encoding import Json, as_text, compact, dumps, plain
from depone.evidence.echoes import without_echoes
from depone.evidence.provenance import Provenance
from depone.evidence.render import render
from depone.runtime.definitions.tool import Invocation, ToolResult


def failure(error: str, text: str) -> Json:
    return {"value": text.strip(), "error": error}


def success(call: Invocation, value: Any, provenance: Provenance) -> Json:
    """The tool has run, so whatever it returned, it must not be reported as failed: the model would call it again."""
    with contextlib.suppress(Exception):  # serializers are the user's code, and may raise anything
        result = _result_of(call, value, provenance)
        if not isinstance(result["value"], str):
            dumps(result["value"])
        return result
    with contextlib.suppress(Exception):
        return _result_of(call, str(value), provenance)
    return {"value": f"It succeeded, but its result, a {type(value).__name__}, cannot be shown."}


def _result_of(call: Invocation, value: Any, provenance: Provenance) -> Json:
    passages = [value] if isinstance(value, Evidence) else value
    if isinstance(passages, list | tuple) and passages and all(isinstance(item, Evidence) for item in passages):
        value = ToolResult(render(passages), passages)
    if isinstance(value, ToolResult):
        return {"value": value.text, "evidence": plain(value.evidence)}
    value = plain(value)
    if call.tool.source:
        return _as_source(call, as_text(value) if value else "")
    passed_on = list(dict.fromkeys(provenance.evidence_in(value)))
    return {"value": value, **compact(evidence=plain(passed_on))}


def _as_source(call: Invocation, text: str) -> Json:
    """All that it returned is evidence, except what only repeats the model's own arguments."""
    if not text:
        return {"value": "Nothing was found.", "evidence": []}
    name, pieces = call.tool.name, without_echoes(text, call.arguments)
    note = "" if pieces == [text] else "\n(Words that repeat your own arguments cannot be quoted.)"
    return {"value": render([Evidence(name, text)]) + note, "evidence": plain([Evidence(name, p) for p in pieces])}
