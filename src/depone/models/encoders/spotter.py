"""Which words of a text could answer a question, as an extractive question-answering model judges it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from depone.models import hub, safetensors
from depone.models.encoders.bert import Bert
from depone.models.encoders.wordpiece import WordPiece

_REPO = "distilbert/distilbert-base-cased-distilled-squad"
_LEAD_TOKENS, _MAX_TOKENS = 128, 384
_MAX_WORDS = 16
_WORD = re.compile(
    r"""\d{4}-\d\d-\d\d[ ]\d[\d:]+                                        # a timestamp
    | (?:[^\W\d]\.){2,}                                                   # U.S.
    | [$€£\#-]?\w+ (?:(?:[-–./:@&+] | (?<=\d),(?=\d{3}) | ['’](?!s\b))\w+)* %?  # $1,200.50, a@b.example, O'Neil
    | ['’]s\b | \S""",
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    end: int
    score: float
    """Above 10 where the text plainly answers the question, and below 0 where it does not."""
    share: float
    """The probability that the answer is this span or overlaps it."""


class Spotter:
    name = _REPO.partition("/")[2]

    def __init__(self, notify: Callable[[str], None]) -> None:
        weights, tokenizer = hub.fetch(_REPO, ["model.safetensors", "tokenizer.json"], notify)
        self._bert = Bert(safetensors.read(weights))
        self._tokenizer = WordPiece(tokenizer, _LEAD_TOKENS)

    def mark(self, question: str, topic: str, text: str) -> Span | None:
        """Return the likeliest answer in a text, in whole words. `topic` is read first, but is never the answer."""
        *ids, closing = self._tokenizer.encode(question, topic and f"{topic}:").ids
        words = list(_WORD.finditer(text))
        starts, ends = [], []
        for word in words:
            pieces = self._tokenizer.encode(word[0]).ids[1:-1]
            if len(ids) + len(pieces) >= _MAX_TOKENS:
                break
            starts.append(len(ids))
            ids += pieces
            ends.append(len(ids) - 1)
        if not starts:
            return None
        (tokens,) = self._bert.encode([SimpleNamespace(ids=[*ids, closing], type_ids=())])
        logits = self._bert.linear("qa_outputs", tokens)
        firsts, lasts = np.triu_indices(len(starts))
        scores = np.where(lasts - firsts < _MAX_WORDS, logits[starts, 0][firsts] + logits[ends, 1][lasts], -np.inf)
        weights = np.exp(scores - scores.max())
        first, last = firsts[scores.argmax()], lasts[scores.argmax()]
        share = weights[(firsts <= last) & (lasts >= first)].sum() / weights.sum()
        return Span(words[first].start(), words[last].end(), float(scores.max()), float(share))
