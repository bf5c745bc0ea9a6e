import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from simspark.search.dictionary import TextDictionary


@given(st.lists(st.lists(st.text("a\0é", max_size=19), max_size=60), min_size=1, max_size=4))
def test_texts_are_numbered_in_order_of_first_sight(batches):
    dictionary, expected = TextDictionary(), {}
    for batch in batches:
        numbers = dictionary.numbers(pa.chunked_array([pa.array(["sliced off", *batch])[1:]]))
        assert numbers.to_pylist() == [expected.setdefault(text, len(expected)) for text in batch]
        assert not batch or dictionary.texts(numbers).to_pylist() == batch


def test_texts_whose_hashes_collide_stay_apart():
    # Among so many, about thirty pairs share all 32 bits.
    texts = pa.array(np.random.default_rng(0).integers(2**62, size=500_000)).cast(pa.string())
    numbers = TextDictionary().numbers(pa.chunked_array([texts, texts[::-1]]))
    assert numbers.to_pylist() == [*range(len(texts)), *reversed(range(len(texts)))]
