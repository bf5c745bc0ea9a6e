"""Running sentence encoders on all cores of the cluster, before the rows are read into blocks."""

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from simspark.features.encoders import Sentences, Vector
from simspark.features.encoding import Encoding
from simspark.spark.columns import column
from simspark.spark.table import Table


def with_sentence_vectors(table: Table, encoding: Encoding, tasks: int) -> tuple[Table, Encoding]:
    """The table with a vector for each text that has a model, and encoders that read those vectors."""
    vectors, encoders = {}, list(encoding.encoders)
    for at, own in enumerate(encoders):
        if isinstance(own, Sentences):
            vectors[name := f"__simspark_sentences_{at}"] = _encoded(own)
            encoders[at] = Vector(**dict(own)).model_copy(update={"columns": [name]})
    # A catalogue is often one small file, which one task would read.
    table = Table.through_spark(table.df.repartition(tasks).withColumns(vectors)) if vectors else table
    return table, Encoding(encoders)


def _encoded(encoder: Sentences) -> Column:
    def encode(texts: pd.Series) -> pd.Series:
        vectors = encoder.encode(pa.table({encoder.column: pa.array(texts, pa.string())}))
        return pd.Series(list(vectors.astype("float32")))

    return F.pandas_udf(encode, "array<float>")(column(encoder.column).cast("string"))  # type: ignore[call-overload]
