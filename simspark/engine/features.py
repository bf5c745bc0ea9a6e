"""The features shape of `neighbors`."""

from typing import Any

from pyspark.sql import DataFrame

from simspark.commands.neighbors.options import NeighborsOptions
from simspark.features.encoders import Intake
from simspark.features.encoding import Encoding
from simspark.fitting.features import fit_encoding, gazetteers, infer_features
from simspark.scoring.features import FeatureScorer
from simspark.scoring.tile import RowScorer


def fit(
    df: DataFrame, options: NeighborsOptions, reserved: list[str]
) -> tuple[RowScorer, list[str], dict[str, Any]]:
    """The scorer, the columns that it reads, and a section for the manifest."""
    features = options.features or infer_features(df, options, reserved)
    fitted = fit_encoding(df, Encoding.unfitted(features), Intake(gazetteers(options)), options.seed)
    scorer = FeatureScorer(options.chosen.name, fitted.encoding)
    return scorer, fitted.encoding.columns, {"features": fitted.report}
