"""What a tool returned, as the record that the model is shown."""

import contextlib
import dataclasses
import enum
import io
import itertools
import types
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Mapping
from typing import Any

from depone.core.attachments import Attachment, media_type_of, with_labels
from depone.core.claims import Evidence
from depone.core.encoding import Json, as_text, compact, dumps, plain
from depone.core.errors import ConfigError
from depone.evidence.provenance import Provenance
from depone.evidence.render import render
from depone.runtime.definitions.tool import Invocation, ToolResult

MAX_ITEMS = 100_000
_STOPPED = f"The tool was stopped after {MAX_ITEMS:,} items, and may have more."
_HIDDEN = "The tool failed with an internal error."


def failure(error: str, text: str) -> Json:
    return {"value": text.strip(), "error": error}


def unexpected(error: Exception, *, is_hidden: bool) -> Json:
    """Return the record of an exception. Only `value` reaches a model, so hidden text is kept as `detail`."""
    text = f"{type(error).__name__}: {error}"
    return {**failure("exception", _HIDDEN), "detail": text} if is_hidden else failure("exception", text)


def collected(value: Any) -> Any:
    """Run a generator, or read a cursor or any other iterator, and return a list. Return other values as they are."""
    if isinstance(value, io.BytesIO):
        return value.getvalue()
    if isinstance(value, io.IOBase):
        with value:
            return value.read()
    if not isinstance(value, Iterator):
        return value

    def with_return_value() -> Iterator[Any]:
        if (returned := (yield from value)) is not None:  # type: ignore[func-returns-value]
            yield returned

    items = list(itertools.islice(with_return_value(), MAX_ITEMS + 1))
    return items if len(items) <= MAX_ITEMS else [*items[:-1], _STOPPED]


async def collected_async(value: Any) -> Any:
    if not isinstance(value, AsyncIterator):
        return collected(value)
    items: list[Any] = []
    async with contextlib.aclosing(value) if isinstance(value, AsyncGenerator) else contextlib.nullcontext():
        async for item in value:
            if len(items) == MAX_ITEMS:
                return [*items, _STOPPED]
            items.append(item)
    return items


def success(call: Invocation, value: Any, provenance: Provenance, *, for_model: bool) -> Json:
    """The tool has run, so whatever it returned, it must not be reported as failed: the model would call it again."""
    with contextlib.suppress(Exception):  # serializers are the user's code, and may raise anything
        result = _result_of(call, value, provenance, for_model)
        if not isinstance(result["value"], str):
            dumps(result["value"])
        return result
    with contextlib.suppress(Exception):
        if _has_own_text(value):
            return _result_of(call, str(value), provenance, for_model)
    return {"value": f"It succeeded, but its result, a {type(value).__name__}, cannot be shown."}


def _result_of(call: Invocation, value: Any, provenance: Provenance, for_model: bool) -> Json:
    passages = [value] if isinstance(value, Evidence) else value
    if isinstance(passages, list | tuple) and passages and all(isinstance(item, Evidence) for item in passages):
        value = ToolResult(render(passages), passages)
    if isinstance(value, ToolResult):
        text = "\n".join([value.text, *(str(each) for each in value.attachments if str(each) not in value.text)])
        return {"value": text, "evidence": plain(value.evidence), **compact(attachments=plain(value.attachments))}
    value = _as_json(value, for_model)
    value, attachments = with_labels(value) if for_model or call.tool.source else (value, ())
    attached = compact(attachments=plain(attachments))
    if call.tool.source:
        return {**_as_source(call, as_text(value) if value else ""), **attached}
    passed_on = list(dict.fromkeys(provenance.evidence_in(value)))
    return {"value": value, **compact(evidence=plain(passed_on)), **attached}


def _as_source(call: Invocation, text: str) -> Json:
    """All that it returned is evidence, except what only repeats the model's own arguments."""
    from depone.evidence.echoes import without_echoes

    if not text:
        return {"value": "Nothing was found.", "evidence": []}
    name, pieces = call.tool.name, without_echoes(text, call.arguments)
    note = "" if pieces == [text] else "\n(Words that repeat your own arguments cannot be quoted.)"
    return {"value": render([Evidence(name, text)]) + note, "evidence": plain([Evidence(name, p) for p in pieces])}


def _as_json(value: Any, for_model: bool) -> Any:
    """Convert a result to JSON types, whole. Team code reads it back as its type, so only a model gets derived data."""
    if value is None or type(value) in (str, int, float, bool) or hasattr(type(value), "__plain__"):
        return plain(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return plain(from_bytes(bytes(value)))
    if hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):  # such as a Pillow image
        return plain(from_bytes(png))
    parts = _parts_of(value, for_model)
    if isinstance(parts, Mapping):
        return {str(_as_json(key, False)): _as_json(item, for_model) for key, item in parts.items()}
    if isinstance(parts, list | tuple):
        return [_as_json(item, for_model) for item in parts]
    if parts is not value:
        return _as_json(parts, for_model)
    with contextlib.suppress(ConfigError):
        return plain(value)
    if _has_own_text(value):
        return str(value)
    names = [name for name in (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())) if name[0] != "_"]
    attributes = {name: getattr(value, name) for name in names if hasattr(value, name)}
    return _as_json(attributes, for_model) or f"(a {type(value).__name__}, which cannot be shown)"


def from_bytes(data: bytes, name: str = "") -> Attachment | str:
    """Return an image or a PDF as an attachment, text as text, and for other bytes a note that says what they are."""
    if media_type_of(data):
        try:
            return Attachment(data, name)
        except ConfigError as error:
            return f"({error})"
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode()
    return f"({len(data):,} bytes of binary data, which cannot be shown)"


def _parts_of(value: Any, for_model: bool) -> Any:
    """Open one level of a container. Libraries' types are known by their methods, so that none has to be imported."""
    kind = type(value)
    if hasattr(kind, "__pydantic_serializer__"):
        return kind.__pydantic_serializer__.to_python(value, by_alias=True, round_trip=not for_model)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, types.SimpleNamespace):
        return vars(value)
    if hasattr(kind, "itertext"):  # an XML element, whose `keys` are only its attributes
        from xml.etree import ElementTree

        return ElementTree.tostring(value, "unicode")
    if hasattr(kind, "_asdict") and (for_model or not isinstance(value, tuple)):  # named tuples, SQLAlchemy's rows
        return value._asdict()
    if isinstance(value, Mapping | list | tuple | set | frozenset | str | enum.Enum):
        return value
    if hasattr(kind, "reset_index"):  # pandas, whose index holds data unless it only numbers the rows
        if value.ndim == 1:
            return value.to_dict() if value.index.is_unique else list(value.items())
        is_numbered = value.index.name is None and value.index.dtype.kind == "i"
        return (value if is_numbered else value.reset_index()).to_dict("records")
    if columns := getattr(getattr(value, "dtype", None), "names", None):  # NumPy's records
        return list(value) if value.ndim else dict(zip(columns, value.tolist(), strict=True))
    if hasattr(kind, "tolist") and getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        return value.astype(str).tolist()  # or NumPy would give times as counts of nanoseconds
    for method in ("to_dicts", "to_pylist", "tolist", "to_list"):  # Polars, Arrow and arrays
        if hasattr(kind, method):
            return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # the rows of sqlite3 and asyncpg
        names = list(value.keys())
        if len(set(names)) < len(names):  # a join may give two columns one name
            return [[name, item] for name, item in zip(names, value, strict=True)]
        return {name: value[name] for name in names}
    return collected(iter(value)) if isinstance(value, Iterator | Collection) else value


def _has_own_text(value: Any) -> bool:
    """Return whether `str` gives more than the object's address."""
    return any(getattr(type(value), name) is not getattr(object, name) for name in ("__str__", "__repr__"))
