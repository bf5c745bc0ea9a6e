"""What happens to the values of long input before any pair is scored."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.errors import InputError
from simspark.kernels import layout
from simspark.measures.catalog import Sums
from simspark.scoring import keys
from simspark.scoring.ratings import Ratings, compact, expand, ones
from simspark.scoring.tile import Block

# The constants of the `implicit` library.
_BM25_K1, _BM25_B = 100.0, 0.8


def weigh_by_user(ratings: Ratings, options: NeighborsOptions) -> Ratings:
    """The steps that need nothing but whole users."""
    measure, values = options.chosen, ratings.matrix.values
    if measure.sets or options.weighting == "binary":
        return ratings.with_values(ones(len(values)))
    if options.weighting != "none" and values.min() < 0:
        raise InputError(
            f"--weighting {options.weighting} is for counts, but {options.value!r} gives the value "
            f"{expand(values).min():g}. Drop such rows with --where, or use --weighting binary."
        )
    if options.weighting == "log":
        ratings = ratings.with_values(compact(layout.log1p(expand(values))))
    if measure.centered_by == "user":
        users = layout.transpose(ratings.matrix, len(ratings.users))
        centered = layout.center_rows(users.starts, expand(users.values), np.ones(len(ratings.users), bool))
        turned = layout.transpose(users._replace(values=centered), len(ratings.counts))
        ratings = ratings.with_values(turned.values)
    return ratings


@dataclass
class Corpus:
    """What tfidf and bm25 need to know about each whole group."""

    items: Counter[object] = field(default_factory=Counter)
    # Floats whose exact sum is the total of the group's values, so that no plan rounds it differently.
    totals: dict[object, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, options: NeighborsOptions) -> "Corpus":
        if options.weighting not in ("tfidf", "bm25"):
            return cls()
        codes, names = keys.groups(block.items)
        counts = np.bincount(codes)
        lengths = layout.row_totals(block.rows.matrix.starts, expand(block.rows.matrix.values))[0]
        by_group = np.split(lengths[np.argsort(codes, kind="stable")], np.cumsum(counts)[:-1])
        totals = {name: _exact_terms(part.tolist()) for name, part in zip(names, by_group, strict=True)}
        return cls(Counter(dict(zip(names, counts.tolist(), strict=True))), totals)

    def absorb(self, other: "Corpus") -> None:
        self.items.update(other.items)
        for name, terms in other.totals.items():
            self.totals.setdefault(name, []).extend(terms)


def _exact_terms(values: list[float]) -> list[float]:
    terms: list[float] = []
    while rest := math.fsum(values + [-term for term in terms]):
        terms.append(rest)
    return terms


def weigh_by_item(
    block: Block, options: NeighborsOptions, users: Mapping[object, int], corpus: Corpus
) -> Ratings:
    """The steps that need whole items, and the number of users in each group."""
    measure, ratings = options.chosen, block.rows
    starts, columns, values = ratings.matrix
    codes, names = keys.groups(block.items)
    population = np.array([users[name] for name in names], np.int64)[codes]
    if options.weighting in ("tfidf", "bm25"):
        values = expand(values)
        documents = np.array([math.log(corpus.items[name]) for name in names])[codes]
        rarity = np.repeat(documents, ratings.counts) - layout.log1p(ratings.user_items * 1.0)[columns]
        if options.weighting == "tfidf":
            values = np.sqrt(values) * rarity
        else:
            mean = np.array([math.fsum(corpus.totals[name]) / corpus.items[name] or 1.0 for name in names])
            lengths = 1 - _BM25_B + _BM25_B * layout.row_totals(starts, values)[0] / mean[codes]
            values = (
                values * (_BM25_K1 + 1) / (np.repeat(_BM25_K1 * lengths, ratings.counts) + values) * rarity
            )
    if measure.shared_among_items:
        values = (1 / np.sqrt(ratings.user_items))[columns]
    if measure.centered_by == "item":
        values = layout.center_rows(starts, expand(values), np.ones(len(block), bool))
    if not options.skips_missing:
        values = for_correlation(measure.sums, starts, values, population)
    return replace(ratings.with_values(values), user_items=None, population=population)


def for_correlation(sums: Sums, starts: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Ready rows, which zeros fill up to `lengths`, for a correlation from plain sums.

    Only a full row can have a mean that dwarfs its spread, and only it can be centred and stay sparse.
    """
    if sums == Sums.RANKED:
        values = layout.rank_rows(starts, expand(values), lengths)
    full = np.diff(starts) == lengths
    if sums in (Sums.CENTERED, Sums.RANKED) and full.any():
        return layout.center_rows(starts, expand(values), full)
    return values
