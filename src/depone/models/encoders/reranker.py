"""How well a text answers a question, as a cross-encoder judges it."""

from collections.abc import Callable, Sequence

import numpy as np

from depone.models import hub, safetensors
from depone.models.encoders.bert import Bert
from depone.models.encoders.wordpiece import WordPiece

_REPO = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MAX_TOKENS = 256
_TEXTS_A_BATCH = 8


class Reranker:
    name = _REPO.partition("/")[2]

    def __init__(self, notify: Callable[[str], None]) -> None:
        weights, tokenizer = hub.fetch(_REPO, ["model.safetensors", "tokenizer.json"], notify)
        self._bert = Bert(safetensors.read(weights))
        self._tokenizer = WordPiece(tokenizer, _MAX_TOKENS)

    def score(self, question: str, texts: Sequence[str]) -> list[float]:
        """From about -11 for an unrelated text to about 11 for a direct answer."""
        bert, pairs = self._bert, [self._tokenizer.encode(question, text) for text in texts]
        return [
            bert.linear("classifier", np.tanh(bert.linear("pooler.dense", tokens[0]))).item()
            for start in range(0, len(pairs), _TEXTS_A_BATCH)
            for tokens in bert.encode(pairs[start : start + _TEXTS_A_BATCH])
        ]
