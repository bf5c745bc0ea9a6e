"""`recommend --value`: from each rating or amount to how much its item counts, for or against."""

from dataclasses import dataclass

import numpy as np

from simspark.evaluate.holdout import sampled_ratings
from simspark.search import csr
from simspark.search.links.scorer import user_block
from simspark.search.ratings.events import UserBucket
from simspark.search.ratings.histories import Histories
from simspark.search.ratings.matrix import expand
from simspark.search.tile import Block

_UNRATED = 0.5  # the weight of an item that the user has, with no value
# Counts thin out as they grow, while ratings crowd the top quarter of a scale that ends in this range.
_LEAST_TOP_SHARE, _LOWEST_TOP, _HIGHEST_TOP = 0.15, 4, 100
_FULL_SHARE = 0.9


@dataclass(frozen=True)
class Liking:
    top: float | None  # of the rating scale; None for amounts
    is_full: bool  # every user has a row for every item, so 0 and a missing value stand for no event

    @classmethod
    def of(cls, histories: Histories) -> "Liking":
        census = histories.census
        is_full = bool(census.ratings.sum() > _FULL_SHARE * census.users.total() * census.items)
        values = sampled_ratings(histories, lambda bucket: expand(bucket.block.rows.matrix.data))
        values = values[~np.isnan(values) & (values != 0)]
        if not len(values):
            return cls(None, is_full)
        low, top = np.quantile(values, [0.01, 0.99], method="nearest").tolist()
        is_scale = low > 0 and _LOWEST_TOP <= top <= _HIGHEST_TOP
        return cls(top if is_scale and (values > 0.75 * top).mean() >= _LEAST_TOP_SHARE else None, is_full)

    def describe(self, column: str) -> str:
        if self.top is None:
            said = f"{column} is read as amounts: more counts for more, and less than 0 against."
        else:
            said = (
                f"{column} is read as ratings up to {self.top:g}: less than {self.top / 2:g} counts against."
            )
        return said + " Every user has a row for every item, so 0 is read as no event." * self.is_full

    def weights(self, values: np.ndarray) -> np.ndarray:
        if self.top is None:
            weights = np.copysign(csr.log1p(np.abs(values)), values) / np.log(2)
        else:
            weights = np.where(values == 0, 0.0, np.clip(2 * values / self.top - 1, -1, 1))
        return np.where(np.isnan(values), _UNRATED, weights)

    def user_block(self, bucket: UserBucket) -> Block:
        if self.is_full:
            bucket = bucket.without(np.flatnonzero(np.nan_to_num(expand(bucket.block.rows.matrix.data)) == 0))
        return user_block(bucket, self.weights(expand(bucket.block.rows.matrix.data)))
