"""Scoring tiles of text alone: words on the sparse kernel, and sentence vectors on the dense one."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from simspark.features.encoders import Words
from simspark.features.encoding import EncodedRows, Encoding
from simspark.search.csr import CSR
from simspark.search.mixed.scorer import EncodedScorer
from simspark.search.mixed.shared_words import MOST_WORDS, SharedWords
from simspark.search.options import SearchOptions
from simspark.search.ratings.matrix import Ratings, drop_unused_columns
from simspark.search.ratings.scorer import RatingsScorer
from simspark.search.tile import RowScorer, Tile
from simspark.search.topk import Found
from simspark.search.vectors.scorer import VectorScorer, VectorSource

_PAIR_SECONDS = 4e-9


def text_scorer(encoding: Encoding, options: SearchOptions) -> RowScorer:
    """Several features are laid end to end, so that their cosine is the weighted mean of each one's."""
    if isinstance(encoding.encoders[0], Words):
        return WordScorer(encoding, RatingsScorer.of(options, None))
    length = encoding.number_spans[-1].stop
    source = _SentenceSource(tuple(encoding.columns), length, encoding=encoding)
    return VectorScorer("cosine", options.parameters(options.chosen), source, length)


def _stretches(encoding: Encoding, spans: list[slice]) -> np.ndarray:
    """What each column is multiplied by."""
    weights = np.array([each.feature.weight for each in encoding.encoders])
    return np.repeat(np.sqrt(weights / weights.sum()), [span.stop - span.start for span in spans])


@dataclass(frozen=True, kw_only=True)
class _SentenceSource(VectorSource):
    encoding: Encoding

    def to_matrix(self, table: pa.Table) -> np.ndarray:
        vectors = self.encoding.encode(table).numbers * _stretches(self.encoding, self.encoding.number_spans)
        is_missing = np.isnan(vectors)
        vectors[is_missing & ~is_missing.all(axis=1, keepdims=True)] = 0
        return vectors


class WordScorer(EncodedScorer):
    """Terms take the place of long input's users."""

    fields = (pa.field("reasons", pa.list_(pa.string())),)
    detail_bytes = 4 * MOST_WORDS

    def __init__(self, encoding: Encoding, cosine: RatingsScorer) -> None:
        super().__init__(encoding)
        self._cosine, self._words = cosine, SharedWords(encoding, encoding.features)

    def cost(self, steps: float, pairs: float) -> float:
        return _PAIR_SECONDS * pairs

    def encode(self, table: pa.Table) -> tuple[EncodedRows, np.ndarray]:
        rows, usable = super().encode(table)
        rows.members.data *= _stretches(self.encoding, self.encoding.member_spans)[rows.members.indices]
        return rows, usable

    def top_k(self, tile: Tile) -> Found:
        queries = candidates = _as_ratings(tile.queries, tile.groups[:, :2], len(tile.groups))
        if tile.candidates is not tile.queries:
            candidates = _as_ratings(tile.candidates, tile.groups[:, 2:], len(tile.groups) + 1)
        return self._cosine.top_k(replace(tile, queries=queries, candidates=candidates))

    def score_pairs(
        self, queries: EncodedRows, left: np.ndarray, candidates: EncodedRows, right: np.ndarray
    ) -> np.ndarray:
        sides = [_as_ratings(rows, np.empty(0), 0) for rows in (queries.take(left), candidates.take(right))]
        entries = self._cosine.score_pairs(sides[0], np.arange(len(left)), sides[1], np.arange(len(right)))
        entries["merit"] = np.nan_to_num(entries["merit"])  # texts that share nothing
        return entries

    def details(self, tile: Tile, queries: np.ndarray, candidates: np.ndarray) -> pa.Array:
        codes = self._words.codes(tile.queries, queries, tile.candidates, candidates)
        return pa.FixedSizeListArray.from_arrays(codes.ravel(), MOST_WORDS)

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> list[pa.Array]:
        assert details is not None
        return [self._words.spelled(details.flatten().to_numpy())]


def _as_ratings(rows: EncodedRows, groups: np.ndarray, others: int) -> Ratings:
    """Rows meet only within a run of `groups`, which gets terms of its own. Other rows go to run `others`."""
    members, width = rows.members, rows.members.shape[1]
    group = np.full(members.shape[0], others)
    for number, (first, stop) in enumerate(groups.tolist()):
        group[first:stop] = number
    terms = members.indices + np.repeat(group * width, np.diff(members.indptr))
    matrix = CSR(members.indptr.astype(np.int64), terms, np.require(members.data, None, "W"))
    matrix, used = drop_unused_columns(matrix, width * (len(groups) + 2))
    return Ratings(matrix, used, population=np.full(len(group), width))
