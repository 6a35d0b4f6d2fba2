"""Reading the files that people keep, without losing the place of anything in them."""

from depone.tools.readers.limits import UnreadableError
from depone.tools.readers.tables import Row, read_rows
from depone.tools.readers.text import read_text

__all__ = ["Row", "UnreadableError", "read_rows", "read_text"]
