"""The options of `embed`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from simspark.features.options import FeatureOptions
from simspark.names import folded
from simspark.options.base import EarlierOutput, Names, SeededOptions, Wanted, as_list, flag, named

Width = Annotated[int, Field(ge=1, le=4096)]

_TRAINING_ONLY = (
    *("features", "label", "dimensions", "hidden", "min_count", "epochs", "patience"),
    *("validation", "batch_size", "learning_rate", "workers", "warm_start"),
)


class EmbedOptions(FeatureOptions, SeededOptions):
    """Learn a vector for each row of a mixed table, for `neighbors --vector embedding`."""

    id: str = Field(description="The column that identifies a row.")
    label: Names | None = Field(
        None,
        description="Columns or features to predict from the others. Without any, an autoencoder is trained.",
    )
    dimensions: Width | None = Field(
        None, description="Length of the embedding. Default: 16, or half the width of a narrow autoencoder."
    )
    hidden: Annotated[list[Width], BeforeValidator(as_list)] | None = Field(
        None,
        description="Widths of the layers before the embedding, such as 128,64. Default: from the input.",
    )
    min_count: int = Field(5, ge=1, description="Categories in fewer rows than this share one bucket.")
    epochs: int = Field(200, ge=1, description="The most passes over the rows.")
    patience: int = Field(
        10, ge=1, description="Stop after this many epochs without a better validation loss."
    )
    validation: float = Field(
        0.1, gt=0, le=0.5, description="The share of rows held out to judge each epoch."
    )
    batch_size: int = Field(256, ge=1, le=16384, description="Rows per training step, on each worker.")
    learning_rate: float | None = Field(
        None, gt=0, le=1, description="Adam's first step size. Default: 0.005, or 0.0002 on a warm start."
    )
    workers: int = Field(1, ge=1, description="Train on this many executor cores. 1 trains on the driver.")
    model: Annotated[Any, EarlierOutput()] = Field(
        None, description="Embed with the model of this earlier OUTPUT, without training."
    )
    warm_start: Annotated[Any, EarlierOutput(first_night="training starts cold")] = Field(
        None,
        description="Continue from the model of this OUTPUT, so that embeddings stay comparable. "
        "Where the job's own output or {previous} is not there yet, training starts cold.",
    )
    repeats: Literal["error", "last"] = Field(
        "error", description="What a repeated id means: an error, or that its last row by --time counts."
    )
    time: str | None = Field(None, description="The column that orders rows for --repeats last.")

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.given("model"):
            for option in _TRAINING_ONLY:
                if self.given(option) and getattr(self, option):
                    yield f"{flag(option)} applies to training, and --model does not train. Drop one of them."
        if self.repeats == "last" and self.time is None:
            yield "--repeats last needs --time COLUMN, to tell which row is the last."
        if self.time and not (self.uses_time or self.given("max_age")):
            yield "--time applies only with --repeats last or --max-age. Add one, or drop --time."
        if self.id in (self.label or ()):
            yield f"--label {self.id!r} is the id. Name a column to predict."

    @property
    def uses_time(self) -> bool:
        return self.repeats == "last"

    @property
    def infers_inputs(self) -> bool:
        """Whether --feature defines nothing but labels, which leaves the inputs to be inferred."""
        return {folded(name) for name in self.features} <= {folded(name) for name in self.label or ()}

    def wanted(self, table: str = "input") -> Wanted:
        wanted = self.wanted_features(table)
        if table != "input":
            return wanted
        defined = {folded(name) for name in self.features}
        labels = tuple(label for label in self.label or () if folded(label) not in defined)
        return replace(
            wanted,
            text=(self.id, *wanted.text, *self._categories_of_model()),
            times=named(self.time),
            ids=(self.id,),
            inferred=wanted.inferred + labels,
            infer_others=self.infers_inputs,
        )

    def _categories_of_model(self) -> list[str]:
        """They are text, as they were in training: read as a number, 1.50 would be unknown."""
        if self.model is None:
            return []
        from simspark.embed.loading import load_model

        features = load_model("model", self.model).without_labels().encoding.features
        chosen = {name: each for name, each in features.items() if each.type in ("category", "set")}
        return [column for name, each in chosen.items() for column in each.columns(name)]
