"""The data of the `support` and `inbox` teams: a table of orders, and CSV ledgers beside it.

This module is public, because the files that `depone init` copies import it.
"""

import codecs
import csv
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.parser import BytesHeaderParser
from email.utils import parseaddr
from pathlib import Path
from threading import RLock

from pydantic import BaseModel

from depone import ToolError
from depone.documents.readers import Row, UnreadableError, read_rows, read_text
from depone.documents.readers.formats import read_blocks
from depone.documents.readers.tables import csv_delimiter
from depone.tools import files

__all__ = ["Email", "Shop"]

_ORDERS = ("orders.csv", "orders.tsv", "orders.xlsx", "orders.xls", "orders.ods")
_COLUMNS = ("order_id", "email", "amount")
_MAX_EMAIL_CHARS = 20_000
_REFUNDS = "refunds.csv"
_FORMULA = ("=", "+", "-", "@")
_writing = RLock()  # tools run in threads, and two concurrent calls must not both refund one order


class Email(BaseModel):
    """A saved email: its file's name, its sender, and its text."""

    file: str
    sender: str
    """The address in its From header. Empty if it has none, or cannot be read."""
    text: str


class Shop:
    """A folder of orders and ledgers. Every method raises ToolError for a file that is missing or cannot be used."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self._sources = sources

    def policies(self) -> str:
        """Return the text of policies.md."""
        try:
            return read_text(self._find("policies.md", "policies.txt"))
        except UnreadableError as error:
            raise ToolError(str(error)) from None

    def emails(self, pattern: str = "*.eml") -> list[Email]:
        """Read the emails whose files match a pattern in .gitignore syntax."""
        found = files(*self._sources, include=pattern, allow_empty=True).paths()
        if not found:
            raise ToolError(f"No file matches {pattern}. Save the emails as .eml files, beside the orders.")
        return [_email(name, path) for name, path in found.items()]

    def orders(self) -> list[dict[str, str]]:
        """Return each row, keyed by its column names in lower case with underscores."""
        _, rows = _table(self._find(*_ORDERS), _COLUMNS)
        return [row for row in rows if row["order_id"] and row["email"]]  # not a row of units or totals

    def order(self, order_id: str, email: str | None = None) -> dict[str, str] | None:
        """Return the order with this number and, if one is given, this email address, or else None."""
        found = [order for order in self.orders() if _is_same(order["order_id"], order_id)]
        found = [order for order in found if email is None or _is_same(order["email"], email)]
        if len(found) > 1:
            raise ToolError(f"The orders file has {len(found)} rows for order {found[0]['order_id']}, not one.")
        return found[0] if found else None

    def refund(self, order_id: str, amount: str, reason: str) -> str:
        """Record a refund of a whole order, once. The amount is passed so that whoever approves it sees it."""
        if not (order := self.order(order_id)):
            raise ToolError("There is no such order.")
        if not order["amount"]:
            raise ToolError("The orders file gives no amount for this order.")
        if amount.strip() != order["amount"]:
            raise ToolError(f'The amount must be the order\'s own, "{order["amount"]}".')
        with _writing:
            ledger = self._find(*_ORDERS).with_name(_REFUNDS)
            earlier = _table(ledger, ("order_id",))[1] if _has_content(ledger) else []
            if any(_is_same(row["order_id"].removeprefix("'"), order_id) for row in earlier):
                raise ToolError("This order has already been refunded.")
            self.append(_REFUNDS, {name: order[name] for name in _COLUMNS} | {"reason": reason})
        return f"A refund of {order['amount']} is recorded in {_REFUNDS}, for staff to pay."

    def append(self, name: str, row: Mapping[str, str]) -> int:
        """Add a dated row to a CSV file beside the orders, and return how many rows it now has."""
        ledger = self._find(*_ORDERS).with_name(name)
        row = {"time": datetime.now(UTC).isoformat(timespec="seconds"), **row}
        with _writing:
            # A spreadsheet may have saved it since, with another delimiter, encoding or order of columns.
            names, earlier = _table(ledger, tuple(row)) if _has_content(ledger) else (list(row), [])
            text = read_text(ledger).rstrip("\n") if _has_content(ledger) else ",".join(names)
            draft = ledger.with_name(f".{name}.new")
            try:
                with draft.open("w", encoding="utf-8-sig") as file:
                    file.write(text + "\n")
                    writer = csv.writer(file, delimiter=csv_delimiter(text), lineterminator="\n")
                    writer.writerow(_safe_cell(row.get(column, "")) for column in names)
                draft.replace(ledger)
            except OSError as error:
                raise ToolError(f"{ledger} cannot be written: {error.strerror}.") from None
        return len(earlier) + 1

    def _find(self, *names: str) -> Path:
        found = files(*self._sources, include=names, allow_empty=True).paths()
        if len(found) != 1:
            raise ToolError(f"The sources must hold one {names[0]}, and they hold {', '.join(found) or 'none'}.")
        return next(iter(found.values()))


def _email(name: str, path: Path) -> Email:
    try:
        text = "\n".join(block.text for block in read_blocks(path))
    except UnreadableError as error:
        return Email(file=name, sender="", text=f"This email cannot be read: {error.cause}.")
    headers = BytesHeaderParser().parsebytes(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    return Email(file=name, sender=parseaddr(str(headers.get("From", "")))[1], text=text[:_MAX_EMAIL_CHARS])


def _table(file: Path, needed: Sequence[str]) -> tuple[list[str], list[dict[str, str]]]:
    """Return the column names, and each row keyed by them."""
    try:
        header, *rows = read_rows(file) or [Row(1, ())]
    except UnreadableError as error:
        raise ToolError(str(error)) from None
    names = [re.sub(r"\W+", "_", cell.casefold()).strip("_") for cell in header.cells]
    if missing := [name for name in needed if names.count(name) != 1]:
        raise ToolError(f"{file.name} needs one column named {missing[0]}. It has: {', '.join(names) or 'none'}.")
    padded = ((*row.cells, *[""] * len(names)) for row in rows)
    return names, [{name: cell for name, cell in zip(names, cells, strict=False) if name} for cells in padded]


def _is_same(recorded: str, given: str) -> bool:
    return bool(recorded) and recorded.removeprefix("#").casefold() == given.strip().removeprefix("#").casefold()


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _safe_cell(cell: str) -> str:
    """Put the text on one line, and stop a spreadsheet from reading it as a formula."""
    cell = " ".join(cell.split())
    return f"'{cell}" if cell.startswith(_FORMULA) else cell
