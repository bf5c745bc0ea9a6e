"""What happens to the values of long input before any pair is scored."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from simspark.errors import InputError
from simspark.search import csr, keys
from simspark.search.measures import Sums
from simspark.search.options import SearchOptions
from simspark.search.ratings.matrix import UNITS, Ratings, compact, expand, ones
from simspark.search.tile import Block

# The constants of the `implicit` library.
_BM25_K1, _BM25_B = 100.0, 0.8
# Beyond these, sums of squares overflow or vanish.
_LEAST_VALUE, _MOST_VALUE = 1e-140, 1e140


def is_extreme(peaks: np.ndarray) -> np.ndarray:
    """From the largest magnitude of each item."""
    return (peaks > _MOST_VALUE) | ((peaks < _LEAST_VALUE) & (peaks > 0))


def refuse_extremes(peaks: np.ndarray, column: str, measure: str) -> None:
    if len(extreme := peaks[is_extreme(peaks)]):
        raise InputError(
            f"{column} holds a value of size {extreme[0]:.3g}, and {measure} takes sizes from "
            f"{_LEAST_VALUE:g} to {_MOST_VALUE:g}. If it stands for no data, drop it with --where; "
            "otherwise change the unit."
        )


def weigh_by_user(ratings: Ratings, options: SearchOptions) -> Ratings:
    """The steps that need nothing but whole users."""
    measure, values = options.chosen, ratings.matrix.data
    if measure.sets or options.weighting == "binary":
        return ratings.with_values(ones(len(values)))
    if options.weighting != "none" and (least := expand(values).min()) < 0:
        raise InputError(
            f"--weighting {options.weighting} is for counts, but {options.value!r} gives the value "
            f"{least:g}. Drop such rows with --where, or use --weighting binary."
        )
    if options.weighting == "log":
        ratings = ratings.with_values(compact(csr.log1p(expand(values))))
    if measure.centered_by == "user":
        peak = np.abs(expand(ratings.matrix.data)).max(keepdims=True)  # before it spoils its user's mean
        refuse_extremes(peak[peak > 1], f"Column {options.value!r}", measure.name)
        users = csr.transpose(ratings.matrix, len(ratings.users))
        centered = csr.center_rows(users.indptr, expand(users.data), np.ones(len(ratings.users), bool))
        turned = csr.transpose(users._replace(data=centered), len(ratings.counts))
        ratings = ratings.with_values(turned.data)
    return ratings


@dataclass
class Corpus:
    """What tfidf and bm25 need to know about each whole group."""

    items: Counter[object] = field(default_factory=Counter)
    # Floats whose exact sum is the total of the group's values, so that no plan rounds it differently.
    totals: dict[object, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block) -> "Corpus":
        codes, names = keys.groups(block.items)
        counts = np.bincount(codes)
        lengths = csr.row_totals(block.rows.matrix.indptr, expand(block.rows.matrix.data))[0]
        lengths = np.minimum(lengths, 1e200)  # so that fsum cannot overflow before such a value is refused
        by_group = np.split(lengths[np.argsort(codes, kind="stable")], np.cumsum(counts)[:-1])
        totals = {name: _exact_terms(part.tolist()) for name, part in zip(names, by_group, strict=True)}
        return cls(Counter(dict(zip(names, counts.tolist(), strict=True))), totals)

    def __add__(self, other: "Corpus") -> "Corpus":
        items = self.items + other.items
        return Corpus(items, {name: self.totals.get(name, []) + other.totals.get(name, []) for name in items})


def _exact_terms(values: list[float]) -> list[float]:
    terms: list[float] = []
    while rest := math.fsum(values + [-term for term in terms]):
        terms.append(rest)
    return terms


def weigh_by_item(
    block: Block, options: SearchOptions, users: Mapping[object, int], corpus: Corpus
) -> Ratings:
    """The steps that need whole items, and the number of users in each group."""
    measure, ratings = options.chosen, block.rows
    starts, columns, values = ratings.matrix
    if values.dtype not in UNITS and measure.sums not in (Sums.RANKED, Sums.SIGNS):
        refuse_extremes(csr.row_peaks(starts, values), f"Column {options.value!r}", measure.name)
    codes, names = keys.groups(block.items)
    population = np.array([users[name] for name in names], np.int64)[codes]
    if options.weighs_by_corpus:
        values = expand(values)
        documents = np.array([math.log(corpus.items[name]) for name in names])[codes]
        rarity = np.repeat(documents, ratings.counts) - csr.log1p(ratings.user_items * 1.0)[columns]
        if options.weighting == "tfidf":
            values = np.sqrt(values) * rarity
        else:
            mean = np.array([math.fsum(corpus.totals[name]) / corpus.items[name] or 1.0 for name in names])
            lengths = 1 - _BM25_B + _BM25_B * csr.row_totals(starts, values)[0] / mean[codes]
            values = (
                values * (_BM25_K1 + 1) / (np.repeat(_BM25_K1 * lengths, ratings.counts) + values) * rarity
            )
    if measure.shared_among_items:
        values = (1 / np.sqrt(ratings.user_items))[columns]
    if measure.centered_by == "item":
        values = csr.center_rows(starts, expand(values), np.ones(len(block), bool))
    if not options.skips_missing:
        values = for_correlation(measure.sums, starts, values, population)
    return replace(ratings.with_values(values), user_items=None, population=population)


def for_correlation(sums: Sums, starts: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Ready rows, which zeros fill up to `lengths`, for a correlation from plain sums.

    Only a full row can have a mean that dwarfs its spread, and only it can be centred and stay sparse.
    """
    if sums == Sums.RANKED:
        values = csr.rank_rows(starts, expand(values), lengths)
    full = np.diff(starts) == lengths
    if sums in (Sums.CENTERED, Sums.RANKED) and full.any():
        return csr.center_rows(starts, expand(values), full)
    return values
