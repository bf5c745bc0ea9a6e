"""Keeping a covariance from being flatter than the data. Every array is a stack, by group.

If half of the houses have no basement, the textbook robust fit takes them as its core, finds no variance in
the basement's area, and flags every house that has one. So where a quarter of a column's rows have one value,
its variance is raised until the other values are typically within two standard deviations. That is not done
if they are in under 0.5% of the rows, or in fewer than five, since those are likely faults. Where the core
has no variance in another direction and the whole table has, the table's is used.
"""

import numpy as np

from simspark.numerics.joint import diagonal, outer
from simspark.numerics.whitening import EPSILON, Whitening

# A column is lumpy when this share of its rows hold one value, and the others are not mere strays.
_LUMP_SHARE = 0.25
_STRAY_SHARE = 0.005
_STRAYS = 4


def centre_and_unit(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each column of (groups, rows, columns): a median, a typical departure, and whether it is lumpy."""
    rows = samples.shape[1]
    ordered = np.sort(samples, axis=1)
    centre = ordered[:, (rows - 1) // 2]
    departures = np.sort(np.abs(ordered - centre[:, None]), axis=1)
    departing = (departures > 0).sum(axis=1)
    unit = np.take_along_axis(departures, (rows - 1 - departing // 2)[:, None], axis=1)[:, 0]
    span = max(2, int(_LUMP_SHARE * rows))
    lumpy = (ordered[:, span:] == ordered[:, :-span]).any(axis=1)
    return centre, np.where(unit > 0, unit, 1), lumpy & (departing > max(_STRAYS, _STRAY_SHARE * rows))


def covariance_of(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=-2, keepdims=True)
    return centred.swapaxes(-1, -2) @ centred / (rows.shape[-2] - 1)


def shrunk(covariance: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """With every correlation made smaller by the same share."""
    others = ~np.eye(covariance.shape[-1], dtype=bool)
    return covariance * (1 - shrinkage[..., None, None] * others)


def ledoit_wolf_shrinkage(samples: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Ledoit and Wolf's share for standardised columns, given samples of `totals` rows."""
    rows = samples.shape[1]
    centred = samples - samples[:, :1]
    centred -= centred.mean(axis=1, keepdims=True)
    spread = centred.std(axis=1, keepdims=True)
    standard = centred / np.where(spread > 0, spread, 1)
    squares = ((standard.swapaxes(1, 2) @ standard / rows) ** 2).sum(axis=(1, 2))
    noise = (((standard**2).sum(axis=2) ** 2).mean(axis=1) - squares) / totals
    signal = squares - (spread > 0).sum(axis=(1, 2))
    return np.clip(noise / np.maximum(signal, EPSILON), 0, 1)


def reopened(
    core: np.ndarray, mean: np.ndarray, overall: np.ndarray, least: np.ndarray | None = None
) -> np.ndarray:
    """The covariance of the core rows, with that of all rows along the axes flat in the core alone.

    Columns then get at least the variances `least`. Relations that hold in all rows stay exact.
    """
    # Constant columns take the overall spread as their unit, to be comparable with the others.
    whitening, spread = Whitening.of(core, mean), np.sqrt(diagonal(overall))
    constant = diagonal(whitening.relations) > 1 - 1e-9
    units = np.where(constant & (spread > 4 * EPSILON * np.abs(mean)), spread, whitening.units)
    # Rounding's traces of other columns are cleared, or a wild value there would pass for spread here.
    flat_axes = whitening.axes * (whitening.flat[:, None, :] & (np.abs(whitening.axes) > 1e-11))
    variances, turn = np.linalg.eigh(flat_axes.swapaxes(1, 2) @ (overall / outer(units)) @ flat_axes)
    axes = flat_axes @ turn

    reach = np.einsum("gca,gc->ga", np.abs(axes), spread / units)
    rounding = 1e-13 * (reach**2 + core.shape[-1]) + (whitening.variances * whitening.flat).max(1)[:, None]
    opened = variances > rounding
    core = core + (axes * (variances * opened)[:, None, :]) @ axes.swapaxes(1, 2) * outer(units)
    if least is None:
        return core
    allowed = np.eye(core.shape[-1]) - (axes * ~opened[:, None, :]) @ axes.swapaxes(1, 2)
    allowed *= outer(diagonal(core) > 0)
    lacking = np.maximum(least - diagonal(core), 0) / units**2
    return core + (allowed * lacking[:, None, :]) @ allowed * outer(units)
