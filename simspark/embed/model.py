"""A trained network with its encoders: embedding rows with it, growing it, and its stored form.

That form is `_model/model.json`, with the `format_version`, encoders, means and spreads, and
`_model/weights.safetensors`, with `layers.N.weight` as inputs by outputs and `layers.N.bias`. Hidden layers
apply SiLU, except the embedding, which is linear. It is an autoencoder's bottleneck, or a predictor's last
hidden layer. Embedding runs on the executors, in NumPy.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from simspark.embed.layout import Examples, Layout
from simspark.errors import InputError
from simspark.features.encoding import Encoding
from simspark.storage.side_files import open_stored

_FORMAT, _FORMAT_VERSION = "embedding-model", 1
DESCRIPTION_FILE = "_model/model.json"
WEIGHTS_FILE = "_model/weights.safetensors"

Layer = tuple[np.ndarray, np.ndarray]  # float32 weights of (inputs, outputs), and biases


@dataclass(frozen=True, eq=False)
class EmbeddingModel:
    """An autoencoder, or a predictor of `labels`. Pass it to `embed` as `model` or `warm_start`.

    Its layers run from the inputs through `hidden` to the embedding, and from there to the targets.
    """

    encoding: Encoding = field(repr=False)
    labels: list[str]
    hidden: list[int]
    dimensions: int
    means: np.ndarray = field(repr=False)
    spreads: np.ndarray = field(repr=False)
    layers: list[Layer] = field(default_factory=list, repr=False)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.encoding)

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.encoding.features if name not in self.labels]

    @property
    def targets(self) -> list[str]:
        return self.labels or self.inputs

    def examples(self, table: pa.Table) -> Examples:
        return self.layout.examples(self.encoding.encode(table), self.means, self.spreads)

    def initialized(self, seed: int) -> "EmbeddingModel":
        """The same model with random layers."""
        random = np.random.default_rng(seed)
        inputs, targets = self.layout.slots(self.inputs), self.layout.slots(self.targets)
        decoder = [] if self.labels else self.hidden[::-1]
        layers = []
        for before, after in pairwise([len(inputs), *self.hidden, self.dimensions, *decoder, len(targets)]):
            weights = random.normal(0, before**-0.5, (before, after)).astype(np.float32)
            layers.append((weights, np.zeros(after, np.float32)))
        # Where training never fills a bucket, an unseen category has no effect, not a random one.
        layers[0][0][np.isin(inputs, self.layout.buckets)] = 0
        if self.labels:
            # A predictor's embeddings lie along a line. Off the origin, the cosine too sees where on it.
            layers[len(self.hidden)][1][:] = 1
        return replace(self, layers=layers)

    def grown(self, encoding: Encoding) -> "EmbeddingModel":
        """The same network for encoders that know more categories. Each new one starts as its bucket was."""
        grown = replace(self, encoding=encoding)
        origins = np.arange(grown.layout.width)
        for name, new in grown.layout.class_slots.items():
            old = self.layout.class_slots[name]
            origins[new] = old.start
            origins[new.start : new.start + old.stop - old.start] = np.arange(old.start, old.stop)
        inputs, targets = (
            np.searchsorted(self.layout.slots(names), origins[grown.layout.slots(names)])
            for names in (self.inputs, self.targets)
        )
        (first, first_biases), *middle, (last, last_biases) = self.layers
        # The copies share the probability that the bucket had.
        shared = (last_biases - np.log(np.bincount(targets))).astype(np.float32)
        return replace(
            grown, layers=[(first[inputs], first_biases), *middle, (last[:, targets], shared[targets])]
        )

    def without_labels(self) -> "EmbeddingModel":
        """The part that embeds, which needs no label column."""
        inputs = self.layout.slots(self.inputs)
        numbers = inputs[inputs < self.layout.numbers]
        encoding = Encoding([own for own in self.encoding.encoders if own.name not in self.labels])
        layers = self.layers[: len(self.hidden) + 1]
        means, spreads = self.means[numbers], self.spreads[numbers]
        return EmbeddingModel(encoding, [], self.hidden, self.dimensions, means, spreads, layers)

    def embed(self, table: pa.Table) -> np.ndarray:
        """The float32 embeddings of a model `without_labels`. Executors do this without PyTorch."""
        examples = self.examples(table)
        # In float64, so that the rounding of a batch's size does not show in the float32 result.
        (weights, biases), *deeper = ((w.astype(float), b) for w, b in self.layers[: len(self.hidden) + 1])
        split = self.layout.numbers
        signal = (
            np.nan_to_num(examples.numbers) @ weights[:split] + examples.classes @ weights[split:] + biases
        )
        for weights, biases in deeper:
            signal = (signal * expit(signal)) @ weights + biases
        return signal.astype(np.float32)

    def files(self) -> dict[str, bytes]:
        """The stored form, by path within an output."""
        from safetensors.numpy import save

        description = {
            "format": _FORMAT,
            "format_version": _FORMAT_VERSION,
            "labels": self.labels,
            "hidden": self.hidden,
            "dimensions": self.dimensions,
            "means": self.means.tolist(),
            "spreads": self.spreads.tolist(),
            "encoders": self.encoding.without_rare_text().to_json(),
        }
        tensors = {
            f"layers.{at}.{part}": np.ascontiguousarray(tensor)
            for at, layer in enumerate(self.layers)
            for part, tensor in zip(("weight", "bias"), layer, strict=True)
        }
        return {DESCRIPTION_FILE: json.dumps(description, indent=1).encode(), WEIGHTS_FILE: save(tensors)}

    @classmethod
    def read(cls, read_bytes: Callable[[str], bytes], source: str) -> "EmbeddingModel":
        from safetensors import SafetensorError
        from safetensors.numpy import load

        def build(stored: Any) -> "EmbeddingModel":
            try:
                tensors = load(read_bytes(WEIGHTS_FILE))
            except SafetensorError as error:
                raise InputError(
                    f"The weights in {source} are damaged ({error}). Run its job again."
                ) from None
            layers = [
                (tensors[f"layers.{at}.weight"], tensors[f"layers.{at}.bias"])
                for at in range(len(tensors) // 2)
            ]
            means, spreads = np.array(stored["means"], float), np.array(stored["spreads"], float)
            shape = (stored["labels"], stored["hidden"], stored["dimensions"])
            return cls(Encoding.from_json(stored["encoders"]), *shape, means, spreads, layers)

        return open_stored(read_bytes(DESCRIPTION_FILE), _FORMAT, _FORMAT_VERSION, build)
