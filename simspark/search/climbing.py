"""Tuning a few numbers by moving one at a time along its ladder of values."""

from collections.abc import Callable, Iterable, Mapping, Sequence

Place = dict[str, float]

_WORTH_A_STEP = 1.003


def climb(
    start: Place,
    ladders: Mapping[str, Sequence[float]],
    turns: Iterable[str],
    quality: Callable[[Place], float],
) -> Place:
    """Each number in `turns` moves for as long as that helps. `quality` should cache its answers."""
    best = start
    for name in turns:
        ladder, before = ladders[name], best
        for step in (1, -1):
            while 0 <= (rung := ladder.index(best[name]) + step) < len(ladder):
                if _WORTH_A_STEP * quality(best) >= quality(moved := best | {name: ladder[rung]}):
                    break
                best = moved
            if best != before:
                break
    return best
