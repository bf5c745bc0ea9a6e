"""Texts as terms: their words, and the runs of three characters in each word.

Case, punctuation and Unicode's compatibility forms make no difference. In scripts without spaces, each pair
of characters is a word, and each single one a run. A term that occurs t times in a text, and in d of the n
texts, weighs (1 + ln t)(1 + ln((1 + n) / (1 + d))), as in scikit-learn's
`TfidfVectorizer(sublinear_tf=True)`.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

GRAM_MARK = "#"  # before a run of characters, so that it is never taken for a word
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)


def term_counts(texts: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    """How often each text has each term, and the terms. Each distinct word is taken apart once."""
    lists = pc.split_pattern_regex(pc.utf8_normalize(texts, "NFKC"), r"[^\pL\pM\pN]+")
    in_texts, words = _counted(lists)
    in_words, terms = _counted(pa.array(map(_terms, words.to_pylist()), pa.list_(pa.string())))
    return in_texts @ in_words, terms


def _terms(word: str) -> list[str]:
    terms = []
    for at, run in enumerate(_UNSPACED.split(word.casefold())):
        if at % 2:  # each two characters stand in for a word, and each single one for its parts
            terms += [run[first : first + 2] for first in range(max(1, len(run) - 1))]
            terms += [GRAM_MARK + character for character in run]
        elif run:
            terms += [run, *(GRAM_MARK + f" {run} "[first : first + 3] for first in range(len(run)))]
    return terms


def _counted(lists: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    coded = lists.flatten().dictionary_encode()
    indptr = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy()))
    cells = np.ones(len(coded), np.int32), coded.indices.to_numpy(), indptr
    return sparse.csr_array(cells, (len(lists), len(coded.dictionary))), coded.dictionary
