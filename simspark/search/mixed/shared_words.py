"""The words that two items share, as the reasons for a score."""

from collections.abc import Container

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simspark.features.encoders import Set
from simspark.features.encoding import EncodedRows, Encoding
from simspark.features.terms import GRAM_MARK
from simspark.search.csr import CSR, starts_of
from simspark.search.mixed.sharing import heaviest_shared

MOST_WORDS = 5


class SharedWords:
    def __init__(self, encoding: Encoding, features: Container[str]) -> None:
        """Only the words of these features count."""
        terms: list[str | None] = []
        for own in encoding.encoders:
            if isinstance(own, Set):
                terms += [None, *(own.labels if own.name in features else [None] * len(own.labels))]
        known = pa.array(terms, pa.string())
        self._is_word = ~pc.starts_with(known, GRAM_MARK).fill_null(True).to_numpy(False)
        self._words = known.filter(self._is_word)

    def codes(
        self, queries: EncodedRows, left: np.ndarray, candidates: EncodedRows, right: np.ndarray
    ) -> np.ndarray:
        """For each pair, the words that add most to its score, and -1 where it has no more."""
        codes = np.full((len(left), MOST_WORDS), -1, np.int32)
        first = self._only_words(queries)
        second = first if candidates is queries else self._only_words(candidates)
        heaviest_shared(first, left.astype(np.int64), second, right.astype(np.int64), codes)
        return codes

    def spelled(self, codes: np.ndarray) -> pa.Array:
        """A list of words for each pair."""
        codes = codes.reshape(-1, MOST_WORDS)
        starts = starts_of((codes >= 0).sum(axis=1)).astype(np.int32)
        return pa.ListArray.from_arrays(starts, self._words.take(codes[codes >= 0].astype(np.int32)))

    def _only_words(self, rows: EncodedRows) -> CSR:
        words = rows.members[:, np.flatnonzero(self._is_word)]
        return CSR(words.indptr.astype(np.int64), words.indices.astype(np.uint32), words.data)
