"""The options that choose and tune a measure, which several commands share."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from simspark.errors import did_you_mean
from simspark.options.base import Options, as_list, flag
from simspark.search.measures import MEASURES, Measure

MOST_NEIGHBORS = 10_000


def _known_measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(f"no such measure.{did_you_mean(name, MEASURES)} `simspark measures` lists them")
    return name


MeasureName = Annotated[str, AfterValidator(_known_measure)]


Count = Annotated[int, Field(ge=1, le=MOST_NEIGHBORS)]
Amount = Annotated[float, Field(ge=0)]
Penalty = Annotated[float, Field(gt=0)]
Weighting = Literal["none", "binary", "log", "tfidf", "bm25"]


class Parameters(Options):
    """The numbers that single measures take."""

    topic = "Settings of single measures"

    norm_exponent: Amount = Field(1.0, description="For dot: 1 is the dot product, 0 the cosine.")
    tversky: Annotated[tuple[Amount, Amount], BeforeValidator(as_list)] = Field(
        (1.0, 0.5), description="For tversky: s,t, the weights of the item's and the neighbour's other users."
    )
    asymmetry: float = Field(0.3, ge=0, le=1, description="For asymmetric-cosine: 0.5 is the cosine.")
    popularity_exponent: Amount | None = Field(
        None, description="How hard to push down popular items. By default 0.5 for rp3beta, and 0 for ridge."
    )
    pool: int = Field(
        100,
        ge=1,
        le=2000,
        description="For ridge and auto: from how many other items each item is predicted.",
    )
    penalty: Penalty = Field(
        100.0, description="For ridge: how hard to pull weights towards 0. More trusts thin evidence less."
    )
    relative_penalty: Amount = Field(
        0.0, description="For ridge: adds this many times an item's own sum of squares to its penalty."
    )
    pool_shrinkage: Amount = Field(
        0.0, description="For ridge: the shrinkage of the search for pools, which keeps chance pairs out."
    )
    significance: Amount | None = Field(
        None,
        description="For ridge: a neighbour that over a quarter of the users have is listed only where the "
        "item makes it likelier, by this many standard errors.",
    )
    user_exponent: float = Field(
        0.0, ge=0, le=2, description="For ridge: a user with n items counts 1 / n to this power."
    )

    def parameters(self, measure: Measure) -> tuple[float, float]:
        """The p and q of the measure's formula."""
        value = getattr(self, measure.parameter) if measure.parameter else None
        value = measure.p if value is None else value
        return (float(value[0]), float(value[1])) if isinstance(value, tuple) else (float(value), 0.0)

    def stray_parameters(self, measure: Measure) -> Iterator[str]:
        for option in dict.fromkeys(option for other in MEASURES.values() for option in other.options):
            if option not in measure.options and self.given(option):
                takers = " and ".join(other.name for other in MEASURES.values() if option in other.options)
                yield f"{flag(option)} applies only to {takers}, not {measure.name}. Drop it."


class PairOptions(Parameters):
    """Which pairs of long input count, and how."""

    topic = "Long input"

    missing: Literal["skip", "zero"] | None = Field(
        None,
        description="Long input: skip compares two items over the users who have both, zero counts an absent "
        "entry as 0. The default depends on the measure.",
    )
    min_support: int = Field(1, ge=1, description="Long input: the fewest users that a pair must share.")
    min_score: float | None = Field(None, description="List no neighbour whose similarity is lower.")
    block_items: int | None = Field(None, ge=1, description="Force tiles, of about this many items a side.")
