"""The training loop, for one process or for each of several that average their gradients.

Rows are held out by a hash of their id, and the epoch with the best loss on them is kept. A small table is
passed over several times in an epoch, to make at least 20 steps. On one kind of machine, the same seed and
number of workers give the same model for any row order and partitioning.
"""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from simspark.embed import spool
from simspark.embed.model import EmbeddingModel, Layer
from simspark.embed.network import Network
from simspark.errors import InputError

log = logging.getLogger(__name__)

# Shrinks the directions of the embedding that no target needs, which would be noise in its distances.
_WEIGHT_DECAY = 0.1
_LEAST_PROGRESS = 0.001
# With fewer steps than this between two looks at the validation loss, noise would stop a small table early.
_LEAST_STEPS = 20
_STALE_EPOCHS_PER_HALVING = 3
_SECONDS_BETWEEN_LOGS = 2


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    seed: int
    workers: int = 1


def train(
    model: EmbeddingModel, pieces: Iterable[bytes], schedule: Schedule
) -> tuple[list[Layer], dict[str, Any]]:
    """The layers of the best epoch, and the record of the training. `pieces` are this worker's rows."""
    with tempfile.TemporaryDirectory(prefix="simspark-embed-") as folder, _one_thread():
        return _Trainer(model, *spool.fill(Path(folder), pieces, schedule.batch_size), schedule).run()


@contextmanager
def _one_thread() -> Iterator[None]:
    # Threads do not speed up batches this small, and their number would change the result's last bits.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _Trainer:
    def __init__(
        self, model: EmbeddingModel, training: spool.Spool, validation: spool.Spool, schedule: Schedule
    ):
        self.network, self.schedule = Network(model), schedule
        self.training, self.validation = training, validation
        rank = distributed.get_rank() if schedule.workers > 1 else 0
        self.random = np.random.default_rng([schedule.seed, rank])
        weights, biases = zip(*self.network.layers, strict=True)
        groups: list[dict[str, Any]] = [{"params": weights}, {"params": biases, "weight_decay": 0.0}]
        self.optimizer = torch.optim.AdamW(
            groups, schedule.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
        )

    def run(self) -> tuple[list[Layer], dict[str, Any]]:
        training_rows, validation_rows = self._total(
            torch.tensor([self.training.rows, self.validation.rows])
        ).tolist()
        if not training_rows:
            raise InputError(
                f"All {validation_rows} rows fell to validation. Give more rows, or lower --validation."
            )
        judged = self.validation
        if np.isnan(self._losses(judged)).all():
            log.warning(
                "No validation row has anything to predict, so the training loss decides when to stop."
            )
            judged = self.training
        layers, history, best_epoch = self._descend(judged)
        self.network.restore(layers)
        losses = {
            "training_loss": self._losses(self.training),
            "validation_loss": self._losses(self.validation),
        }
        return layers, {
            "training_rows": training_rows,
            "validation_rows": validation_rows,
            "epochs": len(history),
            "best_epoch": best_epoch,
            **{
                part: {
                    name: None if np.isnan(loss) else loss
                    for name, loss in zip(self.network.features, own.tolist(), strict=True)
                }
                for part, own in losses.items()
            },
            "loss_by_epoch": history,
        }

    def _descend(self, judged: spool.Spool) -> tuple[list[Layer], list[float], int]:
        """Train until the loss on the judged rows stops falling."""
        schedule, history = self.schedule, []
        layers, best, best_epoch, logged = self.network.snapshot(), np.inf, 0, -np.inf
        steps = int(self._total(torch.tensor(self.training.batch_count), distributed.ReduceOp.MAX))
        for epoch in range(1, schedule.epochs + 1):
            for _ in range(-(-_LEAST_STEPS // steps)):
                self._pass_over_rows(steps)
            if not all(part.isfinite().all() for part in self.network.parameters):
                raise InputError(f"Training diverged in epoch {epoch}. Give a lower --learning-rate.")
            loss = float(np.nansum(self._losses(judged) * self.network.weights.numpy()))
            history.append(loss)
            if loss < best * (1 - _LEAST_PROGRESS):
                layers, best, best_epoch = self.network.snapshot(), loss, epoch
            elif epoch - best_epoch >= schedule.patience:
                break
            elif (epoch - best_epoch) % _STALE_EPOCHS_PER_HALVING == 0:
                for group in self.optimizer.param_groups:
                    group["lr"] /= 2
            if time.monotonic() - logged >= _SECONDS_BETWEEN_LOGS:
                log.info("Epoch %d of at most %d: loss %.4g, best %.4g", epoch, schedule.epochs, loss, best)
                logged = time.monotonic()
        log.info("Kept epoch %d of %d, with loss %.4g", best_epoch, len(history), best)
        return layers, history, best_epoch

    def _pass_over_rows(self, steps: int) -> None:
        batches = self.training.batches(self.random)
        for _ in range(steps):
            self.optimizer.zero_grad()
            # A worker whose rows have run out still joins every step.
            if (batch := next(batches, None)) is not None:
                sums, _ = self.network.losses(torch.from_numpy(batch))
                (sums @ self.network.weights / (self.schedule.batch_size * self.schedule.workers)).backward()
            if self.schedule.workers > 1:
                self._share_gradients()
            self.optimizer.step()

    def _share_gradients(self) -> None:
        parts = self.network.parameters
        own = [torch.zeros(part.numel()) if part.grad is None else part.grad.flatten() for part in parts]
        for part, gradient in zip(
            parts, self._total(torch.cat(own)).split([len(one) for one in own]), strict=True
        ):
            part.grad = gradient.view_as(part)

    def _losses(self, rows: spool.Spool) -> np.ndarray:
        """Each feature's mean loss over the rows that have it, on all workers; NaN where none has."""
        totals = torch.zeros((2, len(self.network.features)), dtype=torch.float64)
        with torch.no_grad():
            for batch in rows.batches():
                totals += torch.stack(self.network.losses(torch.from_numpy(batch)))
        sums, counts = self._total(totals)
        return (sums / counts).numpy()

    def _total(self, own: torch.Tensor, operation: Any = distributed.ReduceOp.SUM) -> torch.Tensor:
        if self.schedule.workers > 1:
            distributed.all_reduce(own, operation)
        return own
