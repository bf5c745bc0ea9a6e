"""Sentence encoders, from a model hub or a folder."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from simspark.errors import InputError


@cache
def sentence_model(name: str) -> Any:
    """Loaded once in each process, and Spark keeps its Python workers from task to task."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            f'The text model {name!r} needs the extra "text", on the driver and the executors. '
            'Install it with pip install ".[text]", or drop model= to compare words.'
        ) from None
    try:
        return SentenceTransformer(name, device="cpu")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the text model {name!r}: {str(error).strip().splitlines()[0]} Name a model of the "
            "Hugging Face hub, or a folder that every executor has."
        ) from None


def sentence_length(name: str) -> int:
    return len(sentence_model(name).encode("length", show_progress_bar=False))


def sentence_vectors(name: str, texts: pa.Array, length: int) -> np.ndarray:
    """A row of length 1 for each text, and NaN for a missing one. Each distinct text is encoded once."""
    coded = texts.dictionary_encode()
    distinct = coded.dictionary.to_pylist()
    vectors = np.full((len(distinct) + 1, length), np.nan)
    if distinct:
        vectors[:-1] = sentence_model(name).encode(distinct, batch_size=64, show_progress_bar=False)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors[coded.indices.fill_null(-1).to_numpy()]
