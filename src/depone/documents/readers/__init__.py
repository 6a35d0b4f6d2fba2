"""Reading the files that people keep, without losing the place of anything in them."""

from depone.documents.limits import UnreadableError
from depone.documents.readers.tables import Row, read_rows
from depone.documents.readers.text import read_text

__all__ = ["Row", "UnreadableError", "read_rows", "read_text"]
