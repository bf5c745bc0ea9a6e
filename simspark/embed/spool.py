"""Training rows on the local disk, so that memory holds one block of them whatever the table's size."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from simspark.embed.layout import Examples

_BLOCK_BYTES = 16 * 2**20
_MOST_BLOCK_ROWS = 2**16


def pack(examples: Examples, held_out: np.ndarray) -> bytes:
    buffer, classes = io.BytesIO(), examples.classes
    np.savez(buffer, examples.numbers, classes.data, classes.indices, classes.indptr, classes.shape, held_out)
    return buffer.getvalue()


def unpack(packed: bytes) -> tuple[Examples, np.ndarray]:
    with np.load(io.BytesIO(packed)) as arrays:
        numbers, data, indices, indptr, shape, held_out = arrays.values()
    return Examples(numbers, sparse.csr_array((data, indices, indptr), tuple(shape))), held_out


class Spool:
    """Rows in blocks of one size, which therefore does not depend on the pieces that they came in."""

    def __init__(self, folder: Path, batch_size: int) -> None:
        self.rows = 0
        self._folder, self._batch_size = folder, batch_size
        self._blocks: list[Path] = []
        self._waiting: list[Examples] = []
        folder.mkdir()

    @property
    def batch_count(self) -> int:
        return -(-self.rows // self._batch_size)

    def add(self, examples: Examples) -> None:
        self.rows += len(examples)
        self._waiting.append(examples)
        fitting = min(_MOST_BLOCK_ROWS, _BLOCK_BYTES // (4 * examples.numbers.shape[1] + 1))
        block_rows = max(1, fitting // self._batch_size) * self._batch_size
        if sum(map(len, self._waiting)) >= block_rows:
            waiting = Examples.joined(self._waiting)
            while len(waiting) >= block_rows:
                self._write(waiting[:block_rows])
                waiting = waiting[block_rows:]
            self._waiting = [waiting]

    def close(self) -> None:
        if any(map(len, self._waiting)):
            self._write(Examples.joined(self._waiting))
        self._waiting = []

    def batches(self, random: np.random.Generator | None = None) -> Iterator[np.ndarray]:
        """Dense batches; with a generator, the blocks and the rows of each are shuffled."""
        for number in random.permutation(len(self._blocks)) if random else range(len(self._blocks)):
            block, _ = unpack(self._blocks[number].read_bytes())
            if random:
                block = block[random.permutation(len(block))]
            for start in range(0, len(block), self._batch_size):
                yield block[start : start + self._batch_size].dense()

    def _write(self, block: Examples) -> None:
        self._blocks.append(self._folder / f"{len(self._blocks)}.npz")
        self._blocks[-1].write_bytes(pack(block, np.empty(0, bool)))


def fill(folder: Path, pieces: Iterable[bytes], batch_size: int) -> tuple[Spool, Spool]:
    """The training rows and the validation rows of some packed pieces."""
    training, validation = Spool(folder / "training", batch_size), Spool(folder / "validation", batch_size)
    for examples, held_out in map(unpack, pieces):
        training.add(examples[~held_out])
        validation.add(examples[held_out])
    training.close()
    validation.close()
    return training, validation
