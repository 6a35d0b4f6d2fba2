import random
from statistics import fmean

import pytest

from depone.evals.statistics import balanced_accuracy, bootstrap, gap, rate, verdict_against_baselines


def play(dice, difficulties, skill=0.0, repeats=3):
    """A variant's score on each case, averaged over repeats that share the case's difficulty."""
    return [fmean(dice.random() < chance + skill for _ in range(repeats)) for chance in difficulties]


def verdicts(trials, cases, skill, baselines):
    for seed in range(trials):
        dice = random.Random(seed)
        difficulties = [dice.uniform(0.1, 0.7) for _ in range(cases)]
        own = play(dice, difficulties, skill)
        yield verdict_against_baselines([gap(own, play(dice, difficulties)) for _ in range(baselines)])


@pytest.mark.parametrize(("cases", "baselines"), [(8, 2), (20, 1)])
def test_equal_variants_get_a_winner_in_at_most_one_trial_of_twenty(cases, baselines):
    assert sum(verdict != "unclear" for verdict in verdicts(200, cases, 0.0, baselines)) <= 10


def test_a_real_gap_is_found_in_either_direction():
    assert list(verdicts(20, 40, 0.3, 2)).count("wins") >= 17
    assert list(verdicts(20, 40, -0.3, 2)).count("loses") >= 17


@pytest.mark.parametrize(("cases", "verdict"), [(1, "unclear"), (5, "unclear"), (6, "wins")])
def test_a_clean_sweep_needs_six_cases(cases, verdict):
    assert gap([1.0] * cases, [0.0] * cases).verdict() == gap([0.7] * cases, [0.5] * cases).verdict() == verdict
    assert gap([0.5] * cases, [0.7] * cases).verdict() == verdict.replace("wins", "loses")


def test_no_variance_is_not_certainty():
    tie = gap([1.0] * 20, [1.0] * 20)
    assert tie.verdict() == "unclear" and tie.difference.low < -0.1 < 0.1 < tie.difference.high
    assert bootstrap([1.0] * 20).low == pytest.approx(0.8316, abs=1e-4)  # Clopper and Pearson's, for 20 of 20


def test_one_lost_case_does_not_rule_out_being_better():
    assert gap([0.0] * 40, [1.0] + [0.0] * 39).difference.high > 0.05


def test_a_win_must_be_over_every_baseline():
    own, weak, close = [1.0] * 12, [0.0] * 12, [1.0] * 11 + [0.0]
    assert verdict_against_baselines([gap(own, weak), gap(own, close)]) == "unclear"


def test_rates_have_wilsons_interval_over_groups():
    share = rate([[True]] * 8 + [[False]] * 2)
    assert (share.value, round(share.low, 3), round(share.high, 3)) == (0.8, 0.490, 0.943)
    assert rate([[True] * 5] * 8 + [[False] * 5] * 2) == share
    assert rate([[]]) is None
    assert balanced_accuracy(share, share).low < 0.5 < balanced_accuracy(share, share).high
