import pytest

from depone import Claim, Evidence
from depone.evidence.check import check_claims
from depone.testing import claim

TEXT = """Refunds take 15 business days, or 2.5 days by card.
It’s a “no fuss”
  policy — always.
The cap is $1,200 for thirty-one orders."""
EVIDENCE = [Evidence("a.md", TEXT, line=10), Evidence("2024-b.md", "Shipping is free over 50 euros.", line=1)]


def check(text, quote, source="a.md", evidence=EVIDENCE):
    return check_claims(Claim(**claim(text, source, quote)), evidence)


def test_a_quote_matches_across_white_space_and_typography_and_takes_the_sources_spelling():
    (citation,) = check("No fuss.", 'It\'s a "no fuss" policy - always').output.citations
    assert (citation.line, citation.quote) == (11, "It’s a “no fuss”\n  policy — always")


def test_composed_and_decomposed_accents_match():
    assert not check("x", "caf\u00e9 au lait", evidence=[Evidence("a.md", "un cafe\u0301 au lait")]).problems


def test_a_script_without_spaces_can_be_quoted():
    assert not check(
        "x", "返金には五営業日", evidence=[Evidence("a.md", "通常、返金には五営業日かかります。")]
    ).problems


def test_rows_count_on_from_the_first_and_keep_their_sheet():
    rows = Evidence("a.md", "name | sales\nNespresso | 3128 | CHF", sheet="Q1", row=4)
    assert (
        check("It sold 3,128.", "Nespresso | 3128 | CHF", evidence=[rows]).output.citations[0].place
        == "a.md, Q1, row 5"
    )


@pytest.mark.parametrize(
    ("text", "quote", "source", "problem"),
    [
        ("x", "Refunds are instant", "a.md", "is not in what you read"),
        ("x", "Shipping is free", "a.md", 'It is in "2024-b.md"'),
        ("x", "Some other words", "c.md", "not a source that you have read"),
        ("x", "Refunds take", "a.md", "too short"),
        ("x", "— . ,", "a.md", "too short"),
        ("It takes 5 days.", "5 business days", "a.md", "is not in what you read"),
        ("It takes 5 days.", "5 days by card", "a.md", "is not in what you read"),
        ("The cap is 1.", "The cap is $1", "a.md", "is not in what you read"),
        ("It takes 14 days.", "Refunds take 15 business days", "a.md", "the number 14"),
        ("The cap is 200.", "The cap is $1,200", "a.md", "the number 200"),
        ("It takes fourteen days.", "Refunds take 15 business days", "a.md", "the number 14"),
        (" ", "Refunds take 15 business days", "a.md", "no text"),
    ],
)
def test_a_false_citation_is_refused_with_its_reason(text, quote, source, problem):
    result = check(text, quote, source)
    assert result.passed == []
    assert problem in result.problems[0]


@pytest.mark.parametrize(
    ("text", "quote", "source"),
    [
        ("The cap is 1200.00 for 31 orders.", "The cap is $1,200 for thirty-one orders", "a.md"),
        ("One of the terms: fifteen days.", "Refunds take 15 business days", "a.md"),
        ("2024-b.md says 50.", "free over 50 euros", "2024-b.md"),
    ],
)
def test_numbers_are_compared_by_value(text, quote, source):
    assert check(text, quote, source).output.checks == ["quotes", "numbers"]


def test_a_claim_without_a_citation_is_refused():
    assert "no citation" in check_claims([Claim(text="x", citations=[])], EVIDENCE).problems[0]


def test_only_the_sources_own_words_count_as_verbatim_whatever_the_model_says():
    forged = Claim(
        **claim("Refunds are quick.", "a.md", "Refunds take 15 business days"), checks=["verbatim", "critic"]
    )
    assert check_claims(forged, EVIDENCE).output.checks == ["quotes"]
    assert "verbatim" in check("Refunds take 15 business days.", "Refunds take 15 business days").output.checks


@pytest.mark.parametrize(
    ("calculations", "text", "accepted"),
    [
        (["1200 / 31 = 38.70967742"], "About 38.71 an order.", True),
        (["1200 / 31 = 38.70967742", "38.70967742 * 12 = 464.516129"], "465 a year.", True),
        (["1200 / 31 = 38.70967742"], "About 38.9 an order.", False),
        (["999 = 999"], "It is 999.", False),
        (["1200 - 201 = 999"], "It is 999.", False),
        (["100 * 7 = 700"], "It is 700.", False),
    ],
)
def test_a_calculation_counts_only_if_its_operands_do(calculations, text, accepted):
    evidence = [*EVIDENCE, *(Evidence("calculation", line, kind="calculation") for line in calculations)]
    result = check(text, "The cap is $1,200 for thirty-one orders", evidence=evidence)
    assert [found.calculations for found in result.passed] == ([calculations] if accepted else [])
