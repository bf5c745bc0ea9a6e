import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from simspark.embed.model import DESCRIPTION_FILE, WEIGHTS_FILE, EmbeddingModel
from simspark.errors import InputError
from simspark.outliers.model import OutlierModel
from tests.embed.models import untrained
from tests.features.tables import MIXED, mixed_table

SAMPLE = Path(__file__).parents[1] / "formats" / "embedding-model-1"


def test_the_stored_sample_of_format_1_still_gives_its_embeddings():
    model = EmbeddingModel.read(lambda name: (SAMPLE / name).read_bytes(), "the sample")
    rows = pa.Table.from_pylist(json.loads((SAMPLE / "rows.json").read_text()))
    assert {feature.type for feature in model.encoding.features.values()} >= {
        "postal",
        "set",
        "vector",
        "geo",
    }
    np.testing.assert_allclose(model.without_labels().embed(rows), rows["embedding"].to_pylist(), atol=1e-6)


def test_a_model_survives_its_files():
    table = mixed_table(30)
    model = untrained(table, MIXED, ["price"])
    read = EmbeddingModel.read(model.files().__getitem__, "it")
    assert read.files() == model.files()
    np.testing.assert_array_equal(read.without_labels().embed(table), model.without_labels().embed(table))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            DESCRIPTION_FILE,
            lambda own: own.replace(b'"format_version": 1', b'"format_version": 2'),
            "Upgrade",
        ),
        (
            DESCRIPTION_FILE,
            lambda own: b'{"format_version": 1, "format": "outlier-model"}',
            "found 'outlier-model'",
        ),
        (DESCRIPTION_FILE, lambda own: own[:50], "damaged"),
        (WEIGHTS_FILE, lambda own: own[:-9], "damaged"),
    ],
)
def test_newer_foreign_and_damaged_models_are_refused(name, change, message):
    files = untrained(mixed_table(9), {"area": "numeric"}).files()
    with pytest.raises(InputError, match=message):
        EmbeddingModel.read((files | {name: change(files[name])}).__getitem__, "it")


def test_outliers_knows_an_embedding_model_for_what_it_is():
    with pytest.raises(InputError, match="found 'embedding-model'"):
        OutlierModel.from_json((SAMPLE / DESCRIPTION_FILE).read_bytes())
