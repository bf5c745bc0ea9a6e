from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import log_softmax

from simspark.embed import spool
from simspark.errors import InputError
from simspark.features.encoders import FitSettings
from tests.embed.models import trained, untrained
from tests.features.tables import MIXED, mixed_table


def forward(model, table):
    import torch

    from simspark.embed.network import Network

    network, batch = Network(model), torch.from_numpy(model.examples(table).dense())
    with torch.no_grad():
        embedding, output = network.forward(batch)
        sums, rows = network.losses(batch)
    return (
        embedding.numpy(),
        output.numpy(),
        dict(zip(network.features, zip(sums.tolist(), rows.tolist(), strict=True), strict=True)),
    )


@pytest.mark.slow
def test_each_loss_follows_its_definition_and_skips_missing_cells():
    table = pa.table(
        {
            "x": [0, 2, None],
            "paint": ["black", None, "white"],
            "kind": ["a", None, "b"],
            "tags": ["u|v", "v", None],
        }
    )
    model = untrained(table, {"x": "numeric", "paint": "color", "kind": "category", "tags": "set"})
    _, output, losses = forward(model, table)
    x, paint, kind, tags = np.split(output, [1, 4, 7], axis=1)
    kind, tags = log_softmax(kind, axis=1), log_softmax(tags, axis=1)  # bucket, a, b; bucket, v, u
    expected = {
        "x": (x[0, 0] + 1) ** 2 + (x[1, 0] - 1) ** 2,
        "paint": ((paint[0] + 1) ** 2).sum() / 3 + ((paint[2] - 1) ** 2).sum() / 3,
        "kind": -kind[0, 1] - kind[2, 2],
        "tags": -(tags[0, 1] + tags[0, 2]) / 2 - tags[1, 1],
    }
    assert losses == {name: pytest.approx((loss, 2), rel=1e-5) for name, loss in expected.items()}


@pytest.mark.slow
@pytest.mark.parametrize("labels", [(), ("price",), ("brand", "place", "tags")])
def test_executors_embed_as_pytorch_does_and_need_no_label(labels):
    table = mixed_table(50)
    model = untrained(table, MIXED, labels, hidden=(9, 7))
    unlabelled = table.drop_columns([name for name in labels if name != "place"])
    np.testing.assert_allclose(model.without_labels().embed(unlabelled), forward(model, table)[0], atol=1e-5)


@pytest.mark.slow
def test_rare_and_unseen_categories_share_a_bucket():
    table = pa.table({"kind": ["a"] * 20 + ["b"] * 20 + ["rare", "odd"], "y": [0] * 20 + [1] * 20 + [5, 5]})
    model, _ = trained(
        untrained(table, {"kind": "category", "y": "numeric"}, ["y"], min_count=2), table, epochs=2
    )
    rare, odd, unseen, a, missing = model.without_labels().embed(
        pa.table({"kind": ["rare", "odd", "new", "a", None]})
    )
    assert rare.tolist() == odd.tolist() == unseen.tolist()
    assert rare.tolist() not in (a.tolist(), missing.tolist())


@pytest.mark.slow
def test_growing_changes_no_embedding_and_no_known_probability():
    table = mixed_table(60)
    model, _ = trained(
        untrained(table[:3], {name: MIXED[name] for name in ("brand", "tags", "sale", "paint")}),
        table,
        epochs=1,
    )
    encoding = model.encoding.reading({name: name for name in table.column_names})
    for encoder in encoding.encoders:
        encoder.learn(encoder.survey(table), FitSettings(None))
    grown = model.grown(encoding)
    assert grown.layout.width > model.layout.width + 2
    np.testing.assert_allclose(grown.embed(table), model.embed(table), atol=1e-6)
    assert forward(grown, table[:3])[2] == {
        name: pytest.approx(own, rel=1e-5) for name, own in forward(model, table[:3])[2].items()
    }


def planted(rows=600):
    random = np.random.default_rng(0)
    signal = random.uniform(-1, 1, rows)
    return pa.table(
        {
            "signal": signal,
            "echo": -signal,
            "noise": random.normal(size=rows),
            "y": signal**2,
            "side": signal > 0,
        }
    )


@pytest.mark.slow
def test_a_predictor_learns_a_number_and_a_category_but_not_noise():
    specs = {"signal": "numeric", "y": "numeric", "side": "binary", "noise": "numeric"}
    _, record = trained(untrained(planted(), specs, ["y", "side", "noise"], hidden=(16,)), planted())
    losses = record["validation_loss"]
    assert losses["y"] < 0.1 and losses["side"] < 0.15 and losses["noise"] > 0.7


@pytest.mark.slow
def test_an_autoencoder_spends_its_bottleneck_by_weight():
    specs = {"signal": "numeric", "echo": "numeric", "noise": "numeric"}
    plain, heavy = (
        trained(untrained(planted(), specs | change, hidden=(), dimensions=1), planted())[1][
            "validation_loss"
        ]
        for change in ({}, {"noise": "numeric,weight=10"})
    )
    assert plain["signal"] < 0.1 < 0.7 < plain["noise"]
    assert heavy["noise"] < 0.1 < 0.7 < heavy["signal"]


@pytest.mark.slow
def test_training_stops_early_and_keeps_the_best_epoch():
    model = untrained(planted(100), {"signal": "numeric", "noise": "numeric"}, ["noise"], hidden=(32,))
    _, record = trained(model, planted(100), epochs=100)
    assert record["epochs"] == record["best_epoch"] + 3 < 100
    assert record["validation_loss"]["noise"] == pytest.approx(
        record["loss_by_epoch"][record["best_epoch"] - 1]
    )


@pytest.mark.slow
def test_the_seed_decides_the_weights_and_the_pieces_do_not(monkeypatch):
    monkeypatch.setattr(spool, "_MOST_BLOCK_ROWS", 128)
    model = untrained(planted(), {"signal": "numeric", "side": "binary", "y": "numeric"})
    once, pieced, reseeded = (
        trained(model, planted(), epochs=1, **own)[0].layers[0][0] for own in ({}, {"pieces": 7}, {"seed": 1})
    )
    np.testing.assert_array_equal(pieced, once)
    assert not np.array_equal(reseeded, once)


def test_the_spool_gives_every_row_once_from_bounded_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_MOST_BLOCK_ROWS", 100)
    examples = untrained(planted(), {"signal": "numeric", "side": "binary"}).examples(planted())
    training, validation = spool.fill(tmp_path, [spool.pack(examples, np.arange(600) < 50)], 32)
    batches = list(training.batches(np.random.default_rng(0)))
    assert (len(batches), validation.rows, len(list((tmp_path / "training").iterdir()))) == (
        training.batch_count,
        50,
        6,
    )
    np.testing.assert_array_equal(
        np.unique(np.vstack(batches), axis=0), np.unique(examples.dense()[50:], axis=0)
    )


@pytest.mark.slow
def test_divergence_is_an_error():
    model = untrained(planted(), {"signal": "numeric", "y": "numeric"})
    with pytest.raises(InputError, match="diverged"):
        trained(replace(model, spreads=model.spreads * 1e-30), planted())
