"""The model that training starts from: a new one shaped by the table, or last night's, grown."""

import logging
from dataclasses import replace

import numpy as np

from simspark.embed.layout import Layout
from simspark.embed.model import EmbeddingModel
from simspark.embed.options import EmbedOptions
from simspark.errors import InputError, refuse
from simspark.features.definition import Feature, as_toml
from simspark.features.encoders import FitSettings, Geo
from simspark.features.encoding import Encoding
from simspark.features.fitting import Fitted, fit_encoding, gazetteers, infer_features, profile_columns
from simspark.features.inference import infer_label
from simspark.names import folded
from simspark.options.base import flag, named
from simspark.spark.columns import resolve
from simspark.spark.scales import fit_scale
from simspark.spark.scan import Scan
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_DIMENSIONS = 16
_WAVES = 32
_PREDICTOR_HIDDEN = [128, 64]
_WIDEST_AUTOENCODER_LAYER = 128
# A batch has a column for every category, so the rest of a longer list shares the bucket.
_MOST_CATEGORIES = 5000


def cold_start(table: Table, options: EmbedOptions) -> tuple[EmbeddingModel, Fitted]:
    features, labels = _choose_features(table, options)
    fitted = fit_encoding(table, Encoding.unfitted(features), _fit_settings(options), options.seed)
    refuse(
        f"No value of feature {name!r} is known, so nothing can be learned about it. Leave it out."
        for name, report in fitted.report.items()
        if report["missing"] == fitted.rows
    )
    for encoder in fitted.encoding.encoders:
        # Only where places are pure inputs: an autoencoder would spend its bottleneck on the waves.
        if isinstance(encoder, Geo) and labels and encoder.name not in labels:
            encoder.waves = _WAVES
    layout = Layout(fitted.encoding)
    shape = _predictor_shape(options) if labels else _autoencoder_shape(layout.width, options)
    model = EmbeddingModel(fitted.encoding, labels, *shape, *_standardization(table, layout))
    return model.initialized(options.seed), fitted


def warm_start(table: Table, earlier: EmbeddingModel, options: EmbedOptions) -> tuple[EmbeddingModel, Fitted]:
    _check_same_job(earlier, options)
    fitted = fit_encoding(table, earlier.encoding, _fit_settings(options), options.seed)
    model = earlier.grown(fitted.encoding)
    log.info("Starting warm, with %s new categories.", f"{model.layout.width - earlier.layout.width:,}")
    return model, fitted


def for_new_rows(table: Table, model: EmbeddingModel, options: EmbedOptions) -> tuple[EmbeddingModel, Fitted]:
    """The embedding part of a model, for this table. It places new postal codes and learns nothing else."""
    model, settings = model.without_labels(), FitSettings(gazetteers(options), np.inf, is_first=False)
    fitted = fit_encoding(table, model.encoding, settings, options.seed)
    return replace(model, encoding=fitted.encoding), fitted


def _fit_settings(options: EmbedOptions) -> FitSettings:
    least = options.min_count
    return FitSettings(gazetteers(options), least, _MOST_CATEGORIES, least, options.warm_start is None)


def _choose_features(table: Table, options: EmbedOptions) -> tuple[dict[str, Feature], list[str]]:
    """All features, and the names of those among them that are labels."""
    features = dict(options.features)
    labels = _spelled_as_in(features, options.label or [])
    undefined = [label for label in labels if label not in features]
    own = resolve(table, [*undefined, *Encoding.unfitted(features).columns])
    if undefined:
        profiles = profile_columns(table, list(dict.fromkeys(own[label] for label in undefined)))
        inferred = {label: infer_label(profiles[own[label]]) for label in undefined}
        log.info(
            "Predicting %s.", ", ".join(f"{name!r} as {_in_words(own)}" for name, own in inferred.items())
        )
        features |= inferred
    predicted = {own[column] for label in labels for column in features[label].columns(label)}
    if options.infers_inputs:
        return infer_features(
            table, options, [*named(options.id, options.time), *predicted], logs=True
        ) | features, labels
    for name, feature in features.items():
        if name in labels:
            continue
        if given_away := predicted & {own[column] for column in feature.columns(name)}:
            raise InputError(f"Feature {name!r} reads the label's column {min(given_away)!r}. Leave it out.")
        if labels and feature.weight != 1:
            log.info("The weight of %r has no effect: a predictor learns how much each input counts.", name)
    return features, labels


def _in_words(label: Feature) -> str:
    return "numeric, on a log scale" if label.scale == "log" else label.type


def _spelled_as_in(features: dict[str, Feature], labels: list[str]) -> list[str]:
    names = {folded(name): name for name in features}
    return list(dict.fromkeys(names.get(folded(label), label) for label in labels))


def _predictor_shape(options: EmbedOptions) -> tuple[list[int], int]:
    return _PREDICTOR_HIDDEN if options.hidden is None else options.hidden, options.dimensions or _DIMENSIONS


def _autoencoder_shape(width: int, options: EmbedOptions) -> tuple[list[int], int]:
    """Every layer is narrower than the input, or the network could copy it through."""
    dimensions = options.dimensions or min(_DIMENSIONS, max(1, width // 2))
    between = min(max(_WIDEST_AUTOENCODER_LAYER, 2 * dimensions), width - 1)
    hidden = ([between] if between > dimensions else []) if options.hidden is None else options.hidden
    if (widest := max([dimensions, *hidden])) >= width:
        raise InputError(
            f"An autoencoder's layers must be narrower than its input, which the features make {width} wide, "
            f"but one would be {widest} wide. "
            "Lower --dimensions and --hidden, add features, or give a --label."
        )
    return hidden, dimensions


def _standardization(source: Table, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the divisor of each number slot."""
    numeric = Layout(Encoding([own for own in layout.encoding.encoders if own.name in layout.number_slots]))
    if not numeric.numbers:
        return np.empty(0), np.empty(0)
    scan = Scan(source, numeric.encoding.columns)
    scale = fit_scale(scan, lambda table: numeric.raw_numbers(numeric.encoding.encode(table)), "zscore")
    return scale.center, numeric.spreads(scale.spread**2)


def _check_same_job(earlier: EmbeddingModel, options: EmbedOptions) -> None:
    stored = earlier.encoding.features
    fix = "Match it, or run once without --warm-start."
    asked = {
        "label": _spelled_as_in(stored, options.label or []),
        "dimensions": options.dimensions or earlier.dimensions,
        "hidden": earlier.hidden if options.hidden is None else options.hidden,
    }
    had = {"label": earlier.labels, "dimensions": earlier.dimensions, "hidden": earlier.hidden}
    mistakes = [
        f"{flag(option)} is {asked[option] or 'not given'}, "
        f"but the model of --warm-start has {had[option] or 'none'}. {fix}"
        for option in asked
        if asked[option] != had[option]
    ]
    changed = [name for name, feature in options.features.items() if stored.get(name) != feature]
    dropped = (
        [] if options.infers_inputs else [name for name in earlier.inputs if name not in options.features]
    )
    if changed or dropped:
        names = ", ".join(map(repr, changed + dropped))
        mistakes.append(
            f"The model of --warm-start differs in the features {names}. {fix} It has:\n{as_toml(stored)}"
        )
    refuse(mistakes)
