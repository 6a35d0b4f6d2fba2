"""The results file: each input row, then how its run ended."""

import contextlib
import csv
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel

from depone.core.claims import Claim
from depone.core.encoding import Json, as_text, dumps
from depone.core.errors import ConfigError, require
from depone.core.outcome import Outcome
from depone.core.status import Status
from depone.evidence.document.reviewing import without_citations
from depone.store.batches import NOT_RUN
from depone.teams.batch.rows import fold_name

_LEADING = ("status", "reason", "approved", "citations", "calculations", "detail")
_USAGE = ("calls", "input_tokens", "output_tokens", "cost")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d[\d.,]*(?:[eE][+-]?\d+)?%?")
_XLSX_CELL_CHARS = 32_767
_XLSX_ROWS = 1_048_576

WriteRow: TypeAlias = Callable[[Sequence[Any]], object]


class Results:
    """The results file. It is checked to be writable at once, so that no run is paid for in vain."""

    def __init__(self, path: Path, output_type: Any = Any) -> None:
        self._path = path
        self._format = path.suffix.lower().replace(".ndjson", ".jsonl")
        if self._format not in (".csv", ".tsv", ".xlsx", ".jsonl"):
            raise ConfigError(f"{path}: results are written as .csv, .tsv, .xlsx or .jsonl. End its name in one.")
        if self._format == ".xlsx":
            require("xlsxwriter", "docs")
        is_record = isinstance(output_type, type) and issubclass(output_type, BaseModel) and output_type is not Claim
        self._fields = [field.alias or name for name, field in output_type.model_fields.items()] if is_record else []
        check_writable(path)

    def check_room(self, rows: int) -> None:
        if self._format == ".xlsx" and rows >= _XLSX_ROWS:
            raise ConfigError(f"{self._path}: a sheet cannot hold {rows:,} rows. Write .csv or .jsonl.")

    @contextlib.contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Callable[[Json, Outcome[Any] | None], object]]:
        """Yield a function that adds a row. The file appears, whole, when the block ends."""
        result = self._record if self._format == ".jsonl" else self._cells
        names = _input_column_names(columns, list(result(None)))
        with replacing(self._path) as draft:
            if self._format == ".jsonl":
                with draft.open("w", encoding="ascii", newline="") as file:
                    yield lambda values, outcome: file.write(
                        dumps({names[name]: value for name, value in values.items()} | result(outcome)) + "\n"
                    )
                return
            with _xlsx(draft) if self._format == ".xlsx" else _csv(draft, self._format) as write:
                write([*names.values(), *result(None)])
                yield lambda values, outcome: write([*map(values.get, columns), *result(outcome).values()])

    def _record(self, outcome: Outcome[Any] | None) -> Json:
        data = (outcome or Outcome()).to_json()
        return {
            "output": data["output"],
            "status": data["status"] if outcome else NOT_RUN,
            "reason": data["reason"],
            "approved": data["approved"],
            "citations": [citation for claim in data["claims"] for citation in claim["citations"]],
            "calculations": outcome.calculations if outcome else [],
            "detail": _detail(outcome) if outcome else "",
            "usage": data["usage"],
            "run_id": data["run_id"] or None,
        }

    def _cells(self, outcome: Outcome[Any] | None) -> Json:
        record = self._record(outcome)
        output = without_citations(record["output"])
        fields = output if isinstance(output, dict) else {}
        quotes = (f'{c.place}: "{c.quote}"' for claim in (outcome.claims if outcome else ()) for c in claim.citations)
        record["citations"] = "\n".join(dict.fromkeys(quotes))
        record["calculations"] = "\n".join(record["calculations"])
        return {
            "output": _readable(output),
            **{f"output.{name}": _readable(fields.get(name)) for name in self._fields},
            **{name: record[name] for name in _LEADING},
            **{name: record["usage"][name] for name in _USAGE},
            "run_id": record["run_id"],
        }


def _detail(outcome: Outcome[Any]) -> str:
    """A waiting row shows all that it waits on, so that a person can decide from the sheet."""
    asked = (
        f"{item.question} {as_text(item.arguments)}" if item.arguments else item.question for item in outcome.pending
    )
    return "\n".join(asked) if outcome.status is Status.WAITING and outcome.pending else outcome.detail


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Name a file to write.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            path.open("r+b").close()  # on Windows this fails while a spreadsheet has it open
        probe = _draft_of(path)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another place.") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file to write, which then replaces `path` atomically."""
    path = path.resolve()
    draft = _draft_of(path)
    try:
        draft.touch(path.stat().st_mode if path.exists() else 0o666)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be written: {error.strerror}. The runs are stored: the same command writes it for free."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".depone-{secrets.token_hex(4)}.part")


def _input_column_names(columns: Sequence[str], results: Sequence[str]) -> dict[str, str]:
    """Return the name that each input column is written under: `status` becomes `input.status`."""
    reserved, taken = set(map(fold_name, results)), set(map(fold_name, [*results, *columns]))
    names = {column: column for column in columns}
    for column in columns:
        if fold_name(column) in reserved:
            while fold_name(names[column]) in taken:
                names[column] = f"input.{names[column]}"
            taken.add(fold_name(names[column]))
    return names


def _readable(value: Any) -> Any:
    return "\n".join(value) if isinstance(value, list) and all(isinstance(item, str) for item in value) else value


@contextlib.contextmanager
def _csv(path: Path, format: str) -> Iterator[WriteRow]:
    """Excel reads UTF-8 only after a byte order mark. Plain ASCII needs none, and some programs trip on one."""
    is_ascii = True

    def cell(value: Any) -> str:
        nonlocal is_ascii
        text = "" if value is None else as_text(value)
        is_ascii = is_ascii and text.isascii()
        return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="", dir=path.parent) as rows:
        writer = csv.writer(rows, "excel-tab" if format == ".tsv" else "excel")
        yield lambda row: writer.writerow(map(cell, row))
        rows.seek(0)
        with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
            shutil.copyfileobj(rows, file)


@contextlib.contextmanager
def _xlsx(path: Path) -> Iterator[WriteRow]:
    options = {"constant_memory": True, "nan_inf_to_errors": True}
    with path.open("wb") as file, require("xlsxwriter", "docs").Workbook(file, options) as book:
        sheet = book.add_worksheet("results")
        rows = width = 0

        def write(row: Sequence[Any]) -> None:
            nonlocal rows, width
            for column, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(rows, column, value)
                elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
                    sheet.write_number(rows, column, value)
                elif value not in (None, ""):
                    sheet.write_string(rows, column, _fitted(as_text(value)))
            rows, width = rows + 1, len(row)

        yield write
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, rows - 1, width - 1)


def _fitted(text: str) -> str:
    text = text.encode(errors="replace").decode()
    note = " [Cut at the limit of a cell. A .csv or .jsonl output holds all of it.]"
    return text if len(text) <= _XLSX_CELL_CHARS else text[: _XLSX_CELL_CHARS - len(note)] + note
