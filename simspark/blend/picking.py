"""Filling lists from offers in order of trust, each taken unless something speaks against it."""

import numpy as np

from simspark.numerics.compiling import lean_kernel

# An offer's outcome. The first five refusals depend on the pair alone, the last three on the list so far.
TAKEN, OPEN, UNKNOWN, ITSELF, BLOCKED, UNSUPPORTED, RULED_OUT, REPEATED, CAPPED, UNNEEDED = range(
    OUTCOMES := 10
)
RANK_BITS = 32  # an offer's place is its source's number, and below that its rank
NO_VALUE = 0  # of the capped column: such items are never capped


@lean_kernel
def pick(
    indptr: np.ndarray,
    neighbors: np.ndarray,
    values: np.ndarray,
    outcomes: np.ndarray,
    cap: int,
    taken: np.ndarray,
) -> None:
    """Settle the `outcomes`. An item's offers run from its start to the next; `taken` is k scratch cells."""
    for item in range(len(indptr) - 1):
        size = 0
        for offer in range(indptr[item], indptr[item + 1]):
            if size == len(taken):
                outcomes[offer] = UNNEEDED
            elif outcomes[offer] <= OPEN:
                repeats = alike = 0
                for earlier in taken[:size]:
                    repeats += neighbors[earlier] == neighbors[offer]
                    alike += values[earlier] == values[offer]
                if repeats:
                    outcomes[offer] = REPEATED
                elif alike >= cap and values[offer] != NO_VALUE:
                    outcomes[offer] = CAPPED
                else:
                    outcomes[offer], taken[size] = TAKEN, offer
                    size += 1
