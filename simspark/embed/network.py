"""The model in PyTorch, and its loss.

Numbers and coordinates have a squared error, categories a log loss, and sets and texts a softmax
cross-entropy. The total is the sum of the features' losses, each times its weight. Missing cells add none.
For a numeric feature, a loss of 1 is no better than guessing the mean.
"""

import numpy as np
import torch
from torch.nn import functional

from simspark.embed.model import EmbeddingModel, Layer


class Network:
    """Takes dense batches with a column for each slot of the model's layout, NaN for a missing number."""

    def __init__(self, model: EmbeddingModel) -> None:
        layout = model.layout
        self.layers = [
            tuple(torch.tensor(part, requires_grad=True) for part in layer) for layer in model.layers
        ]
        self._embedding_layer = len(model.hidden)
        self._inputs = torch.from_numpy(layout.slots(model.inputs))
        slots = layout.slots(model.targets)
        self._targets = torch.from_numpy(slots)

        numeric = [name for name in layout.number_slots if name in model.targets]
        classed = [name for name in layout.class_slots if name in model.targets]
        self.features = numeric + classed
        self.weights = torch.tensor([model.encoding.features[name].weight for name in self.features])
        numbers = slots[slots < layout.numbers]
        # Multiplying by this takes the mean over each feature's numbers: a colour's three count a third each.
        shares = np.array([np.isin(numbers, layout.slots([name])) for name in numeric], np.float32)
        self._shares = functional.normalize(
            torch.from_numpy(shares.reshape(len(numeric), len(numbers))), p=1
        ).T
        self._widths = [len(numbers), *(len(layout.slots([name])) for name in classed)]

    @property
    def parameters(self) -> list[torch.Tensor]:
        return [part for layer in self.layers for part in layer]

    def snapshot(self) -> list[Layer]:
        return [
            (weight.detach().numpy().copy(), bias.detach().numpy().copy()) for weight, bias in self.layers
        ]

    def restore(self, layers: list[Layer]) -> None:
        for part, stored in zip(self.parameters, (part for layer in layers for part in layer), strict=True):
            part.data = torch.tensor(stored)

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The embeddings and the outputs. A missing input reads as the mean, or as no category."""
        signal = embedding = batch[:, self._inputs].nan_to_num()
        for position, (weight, bias) in enumerate(self.layers):
            signal = torch.addmm(bias, signal, weight)
            if position == self._embedding_layer:
                embedding = signal
            elif position < len(self.layers) - 1:
                signal = functional.silu(signal)
        return embedding, signal

    def losses(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For each of `features`: its loss summed over the rows, and the number of rows that have it."""
        guesses, *logits = self.forward(batch)[1].split(self._widths, dim=1)
        numbers, *classes = batch[:, self._targets].split(self._widths, dim=1)
        known = ~numbers.isnan()
        sums = [((guesses - numbers.nan_to_num()) * known).square().sum(dim=0) @ self._shares]
        rows = [known.float().sum(dim=0) @ self._shares]
        # A set's members share the probability. For one category that is its log loss; for none, zero.
        for own, truth in zip(logits, classes, strict=True):
            sums.append(functional.cross_entropy(own, truth, reduction="sum")[None])
            rows.append(truth.sum()[None])
        return torch.cat(sums), torch.cat(rows)
