"""Choosing a table's features and fitting their encoders, once, over all of its rows."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from pyspark.sql import functions as F
from pyspark.sql import types as T

from simspark.errors import NO_ROWS, InputError, refuse
from simspark.features.definition import Feature, as_toml
from simspark.features.encoders import Category, Encoder, FitSettings, Numeric, Postal
from simspark.features.encoding import Encoding
from simspark.features.inference import Profile, infer, on_fitting_scale
from simspark.features.labels import to_labels
from simspark.features.options import POSTAL_COLUMNS, FeatureOptions
from simspark.features.places import Gazetteer, read_geonames, us_zip_codes
from simspark.features.survey import Survey
from simspark.names import LEAST_ROWS_SHOWN, counted, without_saved_index
from simspark.numerics.cells import to_matrix
from simspark.numerics.scales import Scale
from simspark.spark.columns import column, resolve
from simspark.spark.scales import fit_scale
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table

log = logging.getLogger(__name__)

_EXAMPLES = 5
_FEW_UNKNOWN_CODES, _MOST_UNKNOWN_SHARE = 10, 1 / 3
_REMEDIES = {
    "postal": "For codes outside the US, give --postal-codes TABLE or --geonames FILE.",
    "color": "Add names to the feature, as in names.gunmetal=#2a3439.",
    "ordinal": "Train anew to give them a position.",
}


@dataclass(frozen=True)
class Fitted:
    encoding: Encoding
    rows: int
    report: dict[str, dict[str, Any]]  # by feature, for the manifest


def vectors_as_arrays(table: Table) -> Table:
    """Arrow does not carry MLlib's vectors."""
    vectors = {own.name for own in table.schema if type(own.dataType).__name__ == "VectorUDT"}
    if not vectors:
        return table
    from pyspark.ml.functions import vector_to_array

    for name in vectors:
        table = table.with_column(name, F.when(column(name).isNotNull(), vector_to_array(column(name))))
    return table


def gazetteers(options: FeatureOptions) -> Callable[[Feature], Gazetteer]:
    """Where postal codes lie, by the options. Nothing is loaded until a feature asks."""

    @cache
    def of_country(country: str | None) -> Gazetteer:
        if options.geonames is not None:
            return read_geonames(options.geonames, country)
        return us_zip_codes() if options.postal_codes is None else _own_gazetteer(options.postal_codes)

    return lambda feature: of_country(feature.country)


def _own_gazetteer(codes: Table) -> Gazetteer:
    code, *degrees = resolve(codes, POSTAL_COLUMNS, "--postal-codes").values()
    table = Scan(codes, [code, *degrees]).collect()
    if not table.num_rows:
        raise InputError("--postal-codes has no rows. It needs a code, a latitude and a longitude in each.")
    return Gazetteer.of(to_labels(table[code], code).to_pylist(), to_matrix(table, degrees), "--postal-codes")


def profile_columns(source: Table, columns: Sequence[str]) -> dict[str, Profile]:
    unreadable = (T.StructType, T.MapType, T.BinaryType, T.NullType, T.UserDefinedType)
    read = [name for name in columns if not isinstance(source.schema[name].dataType, unreadable)]

    def merged(one: dict[str, Profile], other: dict[str, Profile]) -> dict[str, Profile]:
        return {name: one[name].merged(other[name]) for name in one} if one and other else one or other

    def profile(tables: Tables) -> dict[str, Profile]:
        return reduce(
            merged, ({name: Profile.of(table[name], name) for name in read} for table in tables), {}
        )

    profiles: dict[str, Profile] = reduce(merged, Scan(source, read).summarize(profile), {}) if read else {}
    if read and not profiles:
        raise InputError(NO_ROWS)
    return {name: profiles.get(name, Profile("other", 1)) for name in columns}


def infer_features(
    table: Table, options: FeatureOptions, reserved: Iterable[str], logs: bool = False
) -> dict[str, Feature]:
    """A feature for each column but the reserved ones, logged so that the user can paste and edit them.

    With `logs`, long-tailed amounts get a log scale.
    """
    taken = set(resolve(table, reserved).values())
    profiles = profile_columns(
        table, [name for name in without_saved_index(table.columns) if name not in taken]
    )
    features, skipped = infer(profiles, lambda: gazetteers(options)(Feature(type="postal")))
    if logs:
        features = {name: on_fitting_scale(own, profiles.get(name)) for name, own in features.items()}
    notes = "".join(f"\n# {name!r} is left out: {reason}" for name, reason in skipped.items())
    if not features:
        raise InputError(f"No column looks like a feature. Name them with --feature NAME=TYPE.{notes}")
    log.info(
        "Inferred the features. To change them, paste this under the job:\n%s%s", as_toml(features), notes
    )
    return features


def fit_encoding(source: Table, encoding: Encoding, settings: FitSettings, seed: int) -> Fitted:
    """Let a copy of the encoders learn from one pass over the table. Quantile scales take a few more."""
    encoding = encoding.reading(resolve(source, encoding.columns))
    encoders = encoding.encoders

    def survey(tables: Tables) -> tuple[int, list[Survey]]:
        return _total(
            encoders, ((table.num_rows, [own.survey(table) for own in encoders]) for table in tables)
        )

    rows, surveys = _total(encoders, Scan(source, encoding.columns).summarize(survey))
    if not rows:
        raise InputError(NO_ROWS)
    refuse(
        f"Feature {own.name!r} is missing in every row. Check its column in the input, or leave it out."
        for own, found in zip(encoders, surveys, strict=True)
        if settings.is_first and not found.present
    )
    _fit_quantiles(source, [own for own, found in zip(encoders, surveys, strict=True) if found.present], seed)
    report = {}
    for encoder, found in zip(encoders, surveys, strict=True):
        encoder.learn(found, settings)
        if isinstance(encoder, Postal):
            _check_postal_codes(encoder, found, settings)
        report[encoder.name] = _report(encoder, found, rows)
    return Fitted(encoding, rows, report)


def _total(encoders: list[Encoder], parts: Iterable[tuple[int, list[Survey]]]) -> tuple[int, list[Survey]]:
    rows, totals = 0, [Survey() for _ in encoders]
    for count, surveys in parts:
        rows += count
        for encoder, total, survey in zip(encoders, totals, surveys, strict=True):
            total.add(survey, encoder.name)
    return rows, totals


def _fit_quantiles(source: Table, encoders: list[Encoder], seed: int) -> None:
    unfitted = [
        own
        for own in encoders
        if isinstance(own, Numeric) and own.feature.scale == "quantile" and not own.quantiles
    ]
    if unfitted:
        scan = Scan(source, [own.column for own in unfitted])
        scale = fit_scale(
            scan, lambda table: np.hstack([own.values(table) for own in unfitted]), "quantile", seed
        )
        for encoder, grid in zip(unfitted, scale.grids, strict=True):
            encoder.quantiles = Scale("quantile", grids=(grid,)).to_json()


def _report(encoder: Encoder, survey: Survey, rows: int) -> dict[str, Any]:
    unknown = encoder.unknown(survey)
    report = {**encoder.feature.settings(), "missing": rows - survey.present + unknown.total()}
    if isinstance(encoder, Category) and (bucketed := survey.labels.keys() - set(encoder.labels)):
        report["rare_or_unseen"] = sum(survey.labels[label] for label in bucketed)
    if isinstance(encoder, Numeric) and encoder.has_wild_values:
        report["range"] = encoder.extremes
        log.info("Feature %r has wild values, which do not count towards its range.", encoder.name)
    if unknown:
        examples = sorted(unknown, key=lambda label: (-unknown[label], label))[:_EXAMPLES]
        examples = [label for label in examples if unknown[label] >= LEAST_ROWS_SHOWN]
        report |= {"unknown": unknown.total(), "unknown_examples": examples}
        log.warning(
            "Feature %r: %s of %s rows have an unknown value, which counts as missing%s. %s",
            *(encoder.name, f"{unknown.total():,}", f"{rows:,}"),
            f", such as {', '.join(map(repr, examples))}" if examples else "",
            _REMEDIES[encoder.feature.type],
        )
    elif not survey.present:
        log.warning("Feature %r is missing in every row.", encoder.name)
    return report


def _check_postal_codes(encoder: Postal, survey: Survey, settings: FitSettings) -> None:
    """Looked up among ZIP codes, another country's codes would be lost or land in the wrong place."""
    if not (unknown := len(encoder.unknown(survey))) or not settings.gazetteer(encoder.feature).us_zip_codes:
        return
    if not encoder.us_zip_codes:
        raise InputError(
            f"The model does not know {counted(unknown, 'code')} of feature {encoder.name!r}, as it keeps "
            "only the common ones. Give --postal-codes or --geonames again."
        )
    if unknown > max(_FEW_UNKNOWN_CODES, _MOST_UNKNOWN_SHARE * len(survey.labels)):
        raise InputError(
            f"{unknown:,} of the {len(survey.labels):,} codes of feature {encoder.name!r} are no US ZIP "
            f"codes. {_REMEDIES['postal']} Or give it the type category."
        )
