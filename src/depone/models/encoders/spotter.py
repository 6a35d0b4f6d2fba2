"""Which words of a text could answer a question, as an extractive question-answering model judges it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from depone.models import hub, safetensors
from depone.models.encoders.bert import Bert
from depone.models.encoders.wordpiece import WordPiece

_REPO = "distilbert/distilbert-base-cased-distilled-squad"
_LEAD_TOKENS, _MAX_TOKENS = 128, 384
_MAX_WORDS = 16
_SPANS = 10


@dataclass(frozen=True, slots=True)
class Span:
    first: int
    last: int
    """Indices of words, both included."""
    score: float
    """Above 10 where the text plainly answers the question, and below 0 where it does not."""
    probability: float
    """Among the spans of this text."""


class Spotter:
    name = _REPO.partition("/")[2]

    def __init__(self, notify: Callable[[str], None]) -> None:
        weights, tokenizer = hub.fetch(_REPO, ["model.safetensors", "tokenizer.json"], notify)
        self._bert = Bert(safetensors.read(weights))
        self._tokenizer = WordPiece(tokenizer, _LEAD_TOKENS)

    def spans(self, question: str, context: str, words: Sequence[str]) -> list[Span]:
        """The likeliest runs of `words`, best first. `context` is read ahead of them, but is never the answer."""
        *ids, closing = self._tokenizer.encode(question, context).ids
        starts, ends = [], []
        for word in words:
            pieces = self._tokenizer.encode(word).ids[1:-1]
            if len(ids) + len(pieces) >= _MAX_TOKENS:
                break
            starts.append(len(ids))
            ids += pieces
            ends.append(len(ids) - 1)
        if not starts:
            return []
        (tokens,) = self._bert.encode([SimpleNamespace(ids=[*ids, closing], type_ids=())])
        logits = self._bert.linear("qa_outputs", tokens)
        firsts, lasts = np.triu_indices(len(starts))
        scores = np.where(lasts - firsts < _MAX_WORDS, logits[starts, 0][firsts] + logits[ends, 1][lasts], -np.inf)
        weights = np.exp(scores - scores.max())
        return [
            Span(int(firsts[at]), int(lasts[at]), float(scores[at]), float(weights[at] / weights.sum()))
            for at in np.argsort(-scores)[:_SPANS]
        ]
