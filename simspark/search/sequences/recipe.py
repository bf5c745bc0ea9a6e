"""What `next` learns. The manifest records it, and so does the schema of the DataFrame, for `recommend`."""

import json
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from simspark.errors import InputError

if TYPE_CHECKING:
    from simspark.spark.table import Table

METADATA_KEY = "simspark.recipe"  # in the metadata of `score`, which Spark keeps in Parquet


class _Learned(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Transitions(_Learned):
    """How a pair of events counts towards the table."""

    reach: int  # pairs that are more events apart do not count
    decay: float  # a pair d events apart counts d ** -decay
    backward: float  # and this much of that if the neighbour came first
    popularity_exponent: float  # of the neighbour's users, by which the sum is divided


class Weights(_Learned):
    """How a user's event counts towards their recommendations. Half-lives are in steps."""

    lists: dict[str, float]  # by action: for the items in the list of the event's item
    half_life: float
    own: dict[str, float]  # by action: for the event's own item
    own_half_life: float


class Recipe(_Learned):
    format_version: Literal[1] = 1
    predict: str | None
    transitions: Transitions
    unseen: Weights
    with_seen: Weights  # under --include-seen
    top_score: float  # of a typical list, so that the weights can serve a table with another scale

    def weights(self, include_seen: bool, top_score: float | None = None) -> Weights:
        """For a table of `next`, or for another whose typical list has that `top_score`."""
        weights = self.with_seen if include_seen else self.unseen
        scale = 1.0 if top_score is None else self.top_score / (top_score or 1.0)
        lists = {action: scale * weight for action, weight in weights.lists.items()}
        return weights.model_copy(update={"lists": lists})

    @classmethod
    def of(cls, table: "Table") -> "Recipe | None":
        """A path's manifest comes first, since a catalog may keep the metadata of an earlier night."""
        in_schema = next((own.metadata.get(METADATA_KEY) for own in table.schema if own.name == "score"), "")
        stored = (
            table.manifest().get("choice", {}).get("recipe")
            if table.manifest
            else json.loads(in_schema or "{}")
        )
        try:
            return cls.model_validate(stored) if stored else None
        except ValidationError:
            raise InputError(
                "--neighbors was written by a newer simspark, or its manifest is damaged. Upgrade, or run "
                "neighbors again."
            ) from None
