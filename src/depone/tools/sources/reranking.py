"""Reordering the best passages with a cross-encoder, which reads each together with the question."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING

from depone.core.errors import ConfigError
from depone.documents.blocks import Block
from depone.documents.index.passages import split
from depone.documents.index.query import Query
from depone.documents.index.ranking import score_blocks
from depone.documents.index.records import Passage
from depone.models import background

if TYPE_CHECKING:
    from depone.models.encoders.reranker import Reranker

# Each passage costs about 60 ms, so the model reads only the best excerpts of the close contenders.
_MAX_PASSAGES = 12
_MIN_SHARE = 0.6
_EXCERPT_CHARS = 600
_WEIGHT = 0.02
"""The model's scores span about 20. It was trained on prose, and ranks tables badly if left to decide alone."""


class Reranking:
    """The model starts to load when a search first has a use for it. No search waits for it."""

    def __init__(self) -> None:
        self._model: Future[Reranker] | None = None

    def load(self, notify: Callable[[str], None] | None = None) -> "Future[Reranker]":
        def load() -> "Reranker":
            from depone.models.encoders.reranker import Reranker

            tell = notify or logging.getLogger("depone").warning
            try:
                return Reranker(tell)
            except ConfigError as error:
                tell(f"Search results are not reranked: {error}")
                raise

        self._model = self._model or background.start("Reranker", load)
        return self._model

    def rerank(self, text: str, query: Query, ranked: Sequence[tuple[Passage, float]]) -> list[tuple[Passage, float]]:
        close = [item for item in ranked[:_MAX_PASSAGES] if item[1] >= _MIN_SHARE * ranked[0][1] > 0]
        if len(close) < 2 or not (model := self.load()).done() or model.exception():
            return list(ranked)
        excerpts = [_excerpt(query, passage.block) for passage, _ in close]
        judged = zip(close, model.result().score(text[:400], excerpts), strict=True)
        reordered = sorted(judged, key=lambda item: -(item[0][1] / ranked[0][1] + _WEIGHT * item[1]))
        return [*(item for item, _ in reordered), *ranked[len(close) :]]


def _excerpt(query: Query, block: Block) -> str:
    pieces = list(split(block, _EXCERPT_CHARS))
    scores = score_blocks(query, pieces)
    return f"{block.heading}\n{block.table_context[:200]}\n{pieces[scores.index(max(scores))].text}"
