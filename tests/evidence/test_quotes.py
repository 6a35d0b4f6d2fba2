import threading

import pytest

from depone import Claim, Evidence
from depone.core.encoding import plain
from depone.evidence.check import check_claims, check_claims_async
from depone.evidence.provenance import Provenance
from depone.testing import claim
from tests.evidence.judging import kinds, verdict


def cited(source, quote):
    result = verdict("It is so.", source, quote)
    assert result.faults == ()
    return result.claim.citations[0]


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("The o\ufb03ce is on the \ufb01rst floor.", "office is on the first"),
        ("Pay **within 30 days**, see [the terms](https://example.com/t) here.", "within 30 days, see the terms here"),
        ("| Rent | $ 1,840 |  | 1,600 |", "Rent $1,840 1,600"),
        ("| 2024 | 120 | 300 |", "2024,120,300"),
        ("2024,120,300", "2024 | 120 | 300"),
        ("| Sales^{(1)} | 500 | 400 |", "Sales (1) | 500"),
        ("合同将在签署后的\n三十天内生效。", "签署后的三十天内生效"),
        ("A long agree\u00ad\nment was signed.", "long agreement was signed"),
        ('{"note": "paid in\\nfull today"}', "paid in full today"),
        ("Thanks\nTOTAL $64.10\nVISA", "TOTAL $64.10"),
        ("|  | 2022 | 2021 |", "2022 | 2021"),
        ("The rent is due monthly, in advance.", "1| the rent is due monthly."),
    ],
)
def test_a_quote_is_found_across_layout_and_takes_the_sources_own_text(source, quote):
    citation = cited(source, quote)
    assert source.split("\n", citation.line - 1)[-1][citation.offset :].startswith(citation.quote)


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("The fee is non-negotiable in all cases.", "negotiable in all cases"),
        ("Guests here can't smoke.", "Guests here can"),
        ("Add .5 ml of water.", "5 ml of water"),
        ("Es sind 3,5 Liter im Tank.", "5 Liter im Tank"),
        ("Il reste 2\u202f400 places libres ici.", "400 places libres"),
        ("It is notable for that.", "is not able for"),
    ],
)
def test_a_quote_that_cuts_a_word_or_a_number_is_answered_with_the_true_text(source, quote):
    (fault,) = verdict("It is so.", source, quote).faults
    assert (fault.kind, fault.nearest) == ("quote", " ".join(source.split()))


def test_a_citation_has_its_whole_sentence_and_the_lead_in_of_its_list():
    text = (
        "# Cover\nIt starts in May. We do not\npay for lost keys, e.g. at sea. Ask us.\n\nNot covered:\n- war and riots"
    )
    citation = cited(text, "pay for lost keys")
    assert (citation.context, citation.heading) == ("We do not\npay for lost keys, e.g. at sea.", "Cover")
    assert cited(text, "war and riots").heading == "Cover > Not covered:"


@pytest.mark.parametrize(
    "source", ["We do not pay for lost keys.", "We never pay for lost keys.", "We pay for lost keys only if asked."]
)
def test_words_cut_from_what_reverses_them_are_not_verbatim(source):
    assert verdict("pay for lost keys", source, "pay for lost keys").claim.checks == ["quotes"]


def test_the_position_is_that_of_the_whole_words():
    assert cited("Not 15 days late but 5 days late.", "5 days late").offset == 21


def test_what_a_model_writes_as_context_is_replaced():
    forged = Claim(text="It is 9.", citations=[{"source": "a", "quote": "It is high", "context": "It is high: 9."}])
    assert check_claims(forged, [Evidence("a", "It is high.")]).verdicts[0].faults[0].kind == "figure"


def test_a_wrong_quote_does_not_hide_a_wrong_figure():
    assert kinds("It takes 6 days.", "A refund takes 5 days at most.", "A refund needs 5 days") == ["quote", "figure"]


def test_of_two_equal_rows_the_one_on_the_sheet_that_the_claim_names_is_cited():
    rows = [Evidence("a.xlsx", "| Rent | 40 | paid |", sheet=sheet, row=2) for sheet in ("North", "South")]
    checked = check_claims(Claim(**claim("Rent in the South is 40.", "a.xlsx", "Rent | 40 | paid")), rows)
    assert checked.output.citations[0].sheet == "South"


def test_a_quote_may_run_from_one_passage_into_the_next():
    passages = [Evidence("a", "# Refund terms", line=1), Evidence("a", "None after June.", line=3)]
    assert check_claims(Claim(**claim("None.", "a", "Refund terms\n\nNone after June")), passages).passed


def test_a_citation_that_is_passed_on_keeps_its_context_and_position():
    table = "Costs (in millions):\nItem | 2022 | 2021\nPower | $9 | $8\nOffice rent | 40 | 30"
    first = verdict("Rent was $40 million.", table, "rent | 40").claim
    provenance = Provenance()
    provenance.admit([plain(first)])
    again = Claim(**claim("Rent was $30 million in 2021.", "a.txt", "rent | 40"))
    assert check_claims(again, provenance.evidence_in(plain(first))).passed[0].citations == first.citations


async def test_much_evidence_is_checked_off_the_event_loop():
    threads = set()

    def claims():
        threads.add(threading.current_thread())
        yield Claim(**claim("It failed.", "log", "the disk is full"))

    log = Evidence("log", "all is well here\n" * 40_000 + "the disk is full\n", line=1)
    (passed,) = (await check_claims_async(claims(), [log])).passed
    assert passed.citations[0].line == 40_001
    assert threading.current_thread() not in threads
