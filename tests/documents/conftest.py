import sys

import pytest


@pytest.fixture
def without_ocr(monkeypatch):
    """Behave as if the [ocr] extra were not installed."""
    monkeypatch.setitem(sys.modules, "rapidocr", None)
