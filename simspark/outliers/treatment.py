"""How the default method treats each column, judged from a sample of the whole table."""

import re

import numpy as np

_CODE_NAME = re.compile(
    r"id .*|(.* )?(id|uid|key|code|no|nr|num|number|type|category|status|zip|sku|ean|upc|isbn|fips|phone)"
    r"|(user|customer|account|item|product|order|invoice|store|shop|branch|till|region|country)(id|no|code)?"
    r"|(.* )?(zip|post|postal|bar)code"
)
_LEAST_SKEW = 1.5  # how many times farther the 95th percentile is from the median than the 5th
_LEAST_FAR_SKEW = 2.5  # or the 99th than the 1st
_LEAST_SPAN = 3.5  # the 95th over the 5th
_FEW_LEVELS = 10
_MOST_NEGATIVE, _USUAL_ZEROS, _MOST_STRAYS = 0.05, 0.005, 0.03  # shares of the rows
_COMPLETE_SHARE, _COMPLETE_PER_COLUMN = 0.05, 10


def is_code(name: str, values: np.ndarray) -> bool:
    """Whole numbers that name a thing. Only the name tells till 9001 from a fault, as in `till_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()
    return bool(_CODE_NAME.fullmatch(words)) and not (values % 1 > 0).any()


def is_yes_or_no(values: np.ndarray) -> bool:
    """Such as 0 and 1, or 1 and 2; but not 5 and 500."""
    levels = np.unique(values)
    return len(levels) == 2 and np.ptp(levels) <= 2 * np.abs(levels[levels != 0]).min()


def too_often_missing(sample: np.ndarray) -> np.ndarray:
    """The columns that must go, the emptiest first, to leave enough complete rows for a fit."""
    missing = np.isnan(sample)
    rows, columns = sample.shape
    needed = min(max(_COMPLETE_SHARE * rows, _COMPLETE_PER_COLUMN * columns), rows / 2)
    order = missing.sum(axis=0).argsort(kind="stable")
    complete = (~np.logical_or.accumulate(missing[:, order], axis=1)).sum(axis=0)
    return np.isin(np.arange(columns), order[1:][complete[1:] < needed])


def log_units(columns: list[np.ndarray], target: int | None) -> np.ndarray:
    """For each amount with a long tail, the size below which its log scale turns linear. Otherwise 0."""
    logged = [_is_amount(values) and _has_long_tail(values) for values in columns]
    if target is not None and logged[target]:
        logged = list(map(_is_amount, columns))  # or its prediction would grow exponentially with them
    return np.array([_log_unit(values) if own else 0.0 for own, values in zip(logged, columns, strict=True)])


def _is_amount(values: np.ndarray) -> bool:
    return len(np.unique(values[values > 0])) >= _FEW_LEVELS and (values < 0).mean() <= _MOST_NEGATIVE


def _has_long_tail(values: np.ndarray) -> bool:
    least, low, middle, high, most = np.quantile(values[values > 0], [0.01, 0.05, 0.5, 0.95, 0.99])
    is_skewed = high - middle >= _LEAST_SKEW * (middle - low) or most - middle >= _LEAST_FAR_SKEW * (
        middle - least
    )
    return is_skewed and high >= _LEAST_SPAN * low


def _log_unit(values: np.ndarray) -> float:
    least, low = np.quantile(values[values > 0], [0.01, 0.05])
    # Where zeros are usual, they must lie beside the smallest amounts. Otherwise they are far too small.
    return low if (values <= 0).mean() > _USUAL_ZEROS else least / 100


def on_log_scale(matrix: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The columns that have a unit become asinh(x / unit), which is a logarithm that takes 0 and less."""
    scaled = matrix.copy(order="K") if units.any() else matrix
    for at in np.flatnonzero(units):
        scaled[..., at] = np.arcsinh(matrix[..., at] / units[at])
    return scaled


def from_log_scale(matrix: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.where(units > 0, units * np.sinh(matrix.clip(-300, 300)), matrix)


def present_values(sample: np.ndarray) -> list[np.ndarray]:
    """Each column without its missing cells. An empty one is a lone 0."""
    return [np.zeros(1) if np.isnan(each).all() else each[~np.isnan(each)] for each in sample.T]


def resolutions(sample: np.ndarray) -> np.ndarray:
    """The difference that means nothing in each column. It is added to the spread of every fit."""
    return np.array(list(map(_resolution, present_values(sample))))


def _resolution(values: np.ndarray) -> float:
    levels, counts = np.unique(values, return_counts=True)
    mode, share = levels[counts.argmax()], counts.max() / len(values)
    departures = np.abs(values - mode)[values != mode]
    if len(departures) > 1 and is_yes_or_no(levels):
        return float(np.ptp(levels))
    if len(departures) <= (_MOST_STRAYS * len(values) if mode else 1):  # a constant, but for strays
        return 1.0 if mode in (0, 1) else abs(mode) / 10
    steps = np.minimum(np.diff(levels, prepend=-np.inf), np.diff(levels, append=np.inf))
    # Where most rows have one value, as for the area of a pool, having another is not yet odd.
    modal = (share - 0.5) * np.quantile(departures, 0.75, method="lower")
    return float(max(np.median(steps.repeat(counts)) / 2, modal))
