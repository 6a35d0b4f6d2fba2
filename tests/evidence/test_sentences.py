import pytest

from depone.evidence.sentences import sentence_ends


@pytest.mark.parametrize(
    "sentences",
    [
        ["Apple Inc. Class A shares rose 7.8%.", " U.S. Treasury yields fell."],
        ["Das gilt z. B. für ca. 5 Mio. Euro am 24. September.", " Danach nicht."],
        ['He said "No."', " Was it 2022?", " It was, e.g. in May."],
        ["Sales were $5.", " eBay had 3.", " See No. 4 by J. Smith."],
        ["退款需要5天。", "运费免费！", "可以吗？"],
    ],
)
def test_text_is_split_between_sentences_and_nowhere_else(sentences):
    text = "".join(sentences)
    ends = [*sentence_ends(text), len(text)]
    assert [text[start:end] for start, end in zip([0, *ends], ends, strict=False)] == sentences
