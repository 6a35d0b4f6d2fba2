import pytest

from depone import ConfigError
from depone.evals.compare.scoring import scorer_for

CLAIM = {"text": "It is Paris.", "citations": [{"source": "a.md", "quote": "not London at all"}]}


@pytest.mark.parametrize(
    ("name", "output", "expected", "score"),
    [
        ("exact", "The Beatles.", "beatles", 1),
        ("exact", "1,200.0", 1200, 1),
        ("exact", "-5", "5", 0),
        ("exact", "2.5", "25", 0),
        ("exact", "A", "a", 1),
        ("exact", "B", "a", 0),
        ("exact", True, "TRUE", 1),
        ("exact", "Bombay [1]", ["Mumbai", "Bombay"], 1),
        ("exact", ["red"], ["red", "blue"], 0),
        ("contains", "It takes 15 days", "5 days", 0),
        ("contains", [CLAIM], ["Lutetia", "paris"], 1),
        ("contains", [CLAIM], "London", 0),
        ("contains", "首都は東京です", "東京", 1),
        (None, "thirty working days", "thirty days", 0.8),
        (None, "", "thirty days", 0),
        (None, {"a": "X", "b": {"c": 1, "d": 2}, "e": 0}, {"a": "x", "b": {"c": 1, "d": 3}, "f": "y"}, 0.5),
        ("fields", '{"intent": "refund"}', {"intent": "Refund"}, 1),
        ("contains", {"cause": CLAIM}, {"cause": "Paris"}, 1),
    ],
)
def test_scores(name, output, expected, score):
    assert scorer_for(name)(output, expected) == pytest.approx(score)


def test_the_users_scorer_is_loaded_and_kept_to_its_range(tmp_path):
    (tmp_path / "mine.py").write_text("def length(output, expected): return len(output) / 4\n")
    score = scorer_for(f"{tmp_path}/mine.py:length")
    assert score("ab", None) == 0.5
    with pytest.raises(ConfigError, match="from 0 to 1"):
        score("abcde", None)
    with pytest.raises(ConfigError, match='Did you mean "exact"'):
        scorer_for("exatc")
