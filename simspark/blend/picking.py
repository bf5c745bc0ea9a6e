"""Filling lists from offers in order of trust, each taken unless something speaks against it."""

import numpy as np

from simspark.numerics.compiling import lean_kernel

# The fate of an offer. The first five refusals depend on the pair alone, the last three on the list so far.
TAKEN, OPEN, UNKNOWN, ITSELF, BLOCKED, UNSUPPORTED, RULED_OUT, REPEATED, CAPPED, UNNEEDED = range(FATES := 10)
RANK_BITS = 32  # an offer's place is its source's number, and below that its rank
NO_VALUE = 0  # of the capped column: such items are never capped


@lean_kernel
def pick(
    starts: np.ndarray,
    neighbors: np.ndarray,
    values: np.ndarray,
    fates: np.ndarray,
    cap: int,
    taken: np.ndarray,
) -> None:
    """Settle the `fates`. An item's offers run from its start to the next; `taken` is k scratch cells."""
    for item in range(len(starts) - 1):
        size = 0
        for offer in range(starts[item], starts[item + 1]):
            if size == len(taken):
                fates[offer] = UNNEEDED
            elif fates[offer] <= OPEN:
                repeats = alike = 0
                for earlier in taken[:size]:
                    repeats += neighbors[earlier] == neighbors[offer]
                    alike += values[earlier] == values[offer]
                if repeats:
                    fates[offer] = REPEATED
                elif alike >= cap and values[offer] != NO_VALUE:
                    fates[offer] = CAPPED
                else:
                    fates[offer], taken[size] = TAKEN, offer
                    size += 1
