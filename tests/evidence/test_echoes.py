import pytest

from depone.evidence.echoes import without_echoes


@pytest.mark.parametrize(
    ("text", "arguments", "pieces"),
    [
        ("No hits: THE boss, lied. Sorry", {"q": "the boss lied"}, ["No hits: ", ". Sorry"]),
        ('{"q": "the boss\\nlied"}', {"filter": {"any": ["the boss\nlied"]}}, ['{"q": "', '"}']),
        ("Tags: the, boss, lied", {"tags": ["the", "boss", "lied"]}, ["Tags: "]),
        ("For one two three four five six...", {"q": "one two three four five six seven"}, ["For ", "..."]),
        ("没有找到：老板说谎了", {"q": "老板说谎了"}, ["没有找到："]),
        ("Order 7 has shipped", {"q": "order 7"}, ["Order 7 has shipped"]),
        ("The refund window is 5 days", {"q": "length of the refund window"}, ["The refund window is 5 days"]),
    ],
)
def test_a_repeat_of_an_argument_is_cut_out_and_the_rest_is_kept(text, arguments, pieces):
    assert without_echoes(text, arguments) == pieces


def test_echoes_are_found_wherever_they_fall_in_a_long_text():
    pieces = without_echoes("some text, then the boss\\nlied " * 5_000, {"q": "the boss lied"})
    assert {piece.strip() for piece in pieces} == {"some text, then"} and len(pieces) == 5_000
