"""Checking one claim against one source."""

from depone import Claim, Evidence
from depone.evidence.check import check_claims
from depone.tools import calculator


def verdict(text, source, *quotes, calculate=(), question=""):
    """`source` is a passage or its text. With no quote, all of it is quoted."""
    passage = source if isinstance(source, Evidence) else Evidence("a.txt", source, line=1)
    citations = [{"source": passage.source, "quote": quote} for quote in quotes or [passage.text]]
    steps = [step for expression in calculate for step in calculator.function(expression).evidence]
    return check_claims(Claim(text=text, citations=citations), [passage, *steps], question=question).verdicts[0]


def kinds(*arguments, **options):
    return [fault.kind for fault in verdict(*arguments, **options).faults]
