import random

import pytest

from depone.evidence.check import figures_in
from tests.evidence.judging import kinds, verdict

# The source, a true claim, a false one, and the kind of its fault.
PAIRS = [
    ("Fees came to $4,816,205 in all.", "Fees were $4.82 million.", "Fees were $4,816,205 million.", "scale"),
    ("Fees came to $4,816,205 in all.", "Fees were nearly $5m.", "Fees were more than $5m.", "figure"),
    ("Fees came to $4,816,205 in all.", "Fees were $4,800,000.", "Fees were $4.9 million.", "figure"),
    ("Fees came to $4.8 million in all.", "Fees were USD 4,800,000.", "Fees were $4,816,205.", "figure"),
    ("Sales were CHF 12,553 million.", "Sales were 12.6 billion Swiss francs.", "Sales were €12.6bn.", "currency"),
    ("It costs C$40 a month.", "It costs $40.", "It costs US$40.", "currency"),
    ("The dividend is $0.23 a share.", "It is 23 cents.", "It is $23.", "scale"),
    ("Take 250 mg with food.", "Take 0.25 grams.", "Take 250 g.", "unit"),
    ("Give 14 days of notice.", "Give two weeks of notice.", "Give 14 weeks of notice.", "unit"),
    ("Give 45 days of notice.", "Give forty-five days of notice.", "Give 2 months of notice.", "figure"),
    ("Give thirty (30) days of notice.", "Give a 30-day notice.", "Give 30 weeks of notice.", "unit"),
    ("The rent is $900 per month.", "The rent is $900/month.", "The rent is $900 a week.", "unit"),
    ("It pays 5½% until then.", "It has paid 5.5% since the 1990s.", "It pays 5.2%.", "figure"),
    ("One in five left us.", "20% left.", "5% left.", "unit"),
    ("收入为1,234万元。", "It was RMB 12.3 million.", "It was $12.3 million.", "currency"),
    ("It was $5, a change from $4.", "It rose from $4 to $5.", "It fell from $5 to $4.", "direction"),
    ("Water boils at 100 °C here.", "It boils at 212°F.", "It boils at 100°F.", "unit"),
    ("The yield is 0.125 this year.", "The yield is 12.5%.", "The yield is 0.125%.", "unit"),
    ("The rate moved 25 basis points.", "It moved 0.25 percentage points.", "It moved 25%.", "unit"),
    ("The margin rose 3 percentage points.", "It rose 300 bps.", "It rose 3%.", "unit"),
    ("Of the stores, 25% closed.", "A quarter of the stores closed.", "25 stores closed.", "unit"),
    ("On 25 March 2021 we opened, see page 9.", "We opened in March 2021.", "We opened 25 shops.", "figure"),
    ("It has 25 shops and 300 clerks.", "It has 300 clerks.", "It has 25 clerks.", "column"),
    ("The p-value was 3 × 10^{-4} overall.", "It was 0.0003.", "It was 0.003.", "figure"),
    ("Die Miete beträgt 1.200,50 Euro im Monat.", "The rent is €1,200.50.", "The rent is €1.20.", "scale"),
    ("Il y a 1 200 salariés dans la société.", "It has 1,200 staff.", "It has 200 staff.", "figure"),
    ("Sales were $2.5 billion.", "Der Umsatz betrug 2,5 Mrd. $.", "Der Umsatz betrug 2,5 Billionen $.", "scale"),
    ("Sales were $2.5 billion.", "销售额为25亿美元。", "销售额为2.5亿美元。", "scale"),
    (
        "It takes 21 days in all.",
        "Es dauert bei uns einundzwanzig Tage.",
        "Il faut vingt jours pour le faire.",
        "figure",
    ),
    ("退款将在十五天内处理。", "Refunds take 15 days.", "Refunds take 5 days.", "figure"),
    ("The fine is Rs 1,50,000 a day.", "It is 1.5 lakh rupees.", "It is Rs 50,000.", "figure"),
    ("Keep it at -20 degrees.", "Keep it 20 degrees below zero.", "Keep it at 20 degrees.", "sign"),
    ("It made a net loss of $5 million.", "Its result was -$5 million.", "It made a profit of $5 million.", "sign"),
    ("It made $5 million in all.", "It made five million dollars.", "It made -$5 million.", "sign"),
    ("Costs fell $3 million, or 7%, in May.", "There was a 7% drop in costs.", "Costs went up 7%.", "direction"),
    ("It was $9 in May and $7 in June.", "It fell from $9 to $7.", "It rose from $9 to $7.", "direction"),
    ("Costs fell to $7 in June.", "Costs declined to $7.", "Costs went up to $7.", "direction"),
    ("It was $5 and $4 in 2022 and 2021, respectively.", "In 2021 it was $4.", "In 2021 it was $5.", "column"),
    ("It runs for 10 to 12 hours.", "It runs 10–12 h.", "It runs 10–12 days.", "unit"),
    ("It was signed on 2023-04-07.", "It was signed on April 7th, 2023.", "It was signed on 4 July 2023.", "date"),
    ("It was signed on 7 April 2023.", "Das war am 07.04.2023.", "Das war am 04.07.2023.", "date"),
    ("It was signed on 7 April 2023.", "于2023年4月7日签署。", "It was signed in 2022.", "date"),
    ("The alarm went off at 14:05:31.", "It went off at 2:05 pm.", "It went off at 2:05 am.", "date"),
    ("It needs Python 3.11 or later.", "Section 4.2 asks for Python 3.11.", "It needs Python 3.12.", "figure"),
]


@pytest.mark.parametrize(("source", "true", "false", "kind"), PAIRS)
def test_a_figure_restated_is_accepted_and_its_false_twin_is_refused(source, true, false, kind):
    assert verdict(true, source).faults == ()
    assert set(kinds(false, source)) == {kind}


@pytest.mark.parametrize("name", ["BM25", "H1", "IPv6", "COVID-19", "Form 10-K", "401(k)", "5G", "page 31", "v2.3.1"])
def test_digits_in_a_name_are_not_figures(name):
    assert verdict(f"It is better than {name}.", "It is the better one.").claim.checks == ["quotes"]
    assert figures_in(f"See {name}: $5 million on 3 May 2021.") == ["$5 million", "3 May 2021"]


def test_a_year_or_a_figure_may_come_from_the_question_and_the_figure_is_marked():
    text, source = "In 2021 it had fewer shops than the 50 asked about: 41.", "It had 41 shops then."
    assert kinds(text, source) == ["date", "figure"]
    (note,) = verdict(text, source, question="Did it have 50 shops in 2021?").claim.unverified
    assert '"50" comes from the question' in note


def test_the_cited_items_may_be_counted():
    source = "\n".join(f"- The {name} lease has a break clause." for name in ("Leeds", "York", "Hull", "Bath"))
    assert kinds("Four leases have a break clause.", source, *source.split("\n")) == []
    assert kinds("Five leases have a break clause.", source, *source.split("\n")) == ["figure"]


def test_every_fault_is_reported_with_the_true_figure():
    faults = verdict("Sales rose 4% to €9.1 million on 5 June.", "Sales fell 4% to $9.1 million on 6 May.").faults
    assert [(fault.kind, fault.text, fault.nearest) for fault in faults] == [
        ("direction", "4%", "4%"),
        ("currency", "€9.1 million", "$9.1 million"),
        ("date", "5 June", "6 May"),
    ]


def test_arithmetic_done_by_hand_is_sent_to_the_calculator():
    assert "1250 - 980, run that" in verdict("It grew by 270.", "It went from 980 to 1,250 here.").problem


def test_no_mixture_of_marks_and_words_breaks_the_checks():
    pieces = [
        *"0159.,-−()$€%/:| \n^{}e万年月٣²\ud800",
        "2021",
        "000",
        "1e99",
        " million",
        "May ",
        "rose ",
        " to ",
        "half",
        "十",
    ]
    dice = random.Random(1)
    for _ in range(300):
        text, source = ("".join(dice.choices(pieces, k=dice.randint(1, 14))) for _ in range(2))
        assert verdict(f"So {text}", f"It is so: {source}", calculate=["5 / 9"]).claim.text == f"So {text}"
