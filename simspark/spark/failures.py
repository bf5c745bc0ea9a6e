"""The failures of Spark jobs that a user can mend: a task's InputError, a bad file or a missing package."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import Column
from pyspark.sql import functions as F

from simspark.errors import InputError
from simspark.spark.private import causes

# A failure in a Python task reaches the driver only as the text of its traceback.
_INPUT_ERROR = re.compile(
    r"^\s*simspark\.errors\.(?:Input|TooLarge)Error: (.*?)(?:\n\s*\n|\n\s+at |\Z)", re.M | re.S
)
_MISSING_MODULE = re.compile(r"^\s*ModuleNotFoundError: No module named '([\w.]+)'", re.M)

# The error conditions and Java exceptions that are the input's fault, and the fix.
_REWRITE, _ONE_TYPE = "Remove or rewrite that file.", "Give a column one type in all files."
_BAD_INPUT = {
    "CANNOT_READ_FILE_FOOTER": _REWRITE,
    "MALFORMED_RECORD_IN_PARSING": "Each line of a JSON Lines file is one whole object.",
    "PARQUET_TYPE_ILLEGAL": "Give the path to a job, which reads it.",
    "PARQUET_COLUMN_DATA_TYPE_MISMATCH": _ONE_TYPE,
    "SchemaColumnConvertNotSupportedException": _ONE_TYPE,
    "CAST_INVALID_INPUT": "In --where and --sql, ids and text take quotes: id = '7'.",
}
_READING_A_FILE = {"FAILED_READ_FILE", "_LEGACY_ERROR_TEMP_2063", "_LEGACY_ERROR_TEMP_2064"}  # Spark 4, 3.5
_DAMAGED = {
    "EOFException",
    "ZipException",
    "ZstdIOException",
    "ParquetDecodingException",
    "TProtocolException",
}


def refusal(message: str) -> Column:
    """An expression that ends the job with this InputError, for the rows that reach it."""
    return F.raise_error(f"\nsimspark.errors.InputError: {message}\n\n")


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if found := _INPUT_ERROR.search(str(error)):
            raise InputError(found[1].strip()) from None
        if found := _MISSING_MODULE.search(str(error)):
            raise InputError(
                f"Spark's workers run a Python without {found[1]}. Before Spark starts, set PYSPARK_PYTHON "
                "to one that has simspark, or activate its environment."
            ) from None
        # Java has no exception of its own for a full disk.
        if "No space left on device" in str(error) and not isinstance(error, OSError):
            raise OSError(errno.ENOSPC, "A disk is full: the output's, or that of spark.local.dir") from None
        if "ParquetMetadataConverter.getLogicalTypeAnnotation" in str(error):  # a bare NullPointerException
            raise InputError(
                "Spark 3.5's own reader cannot open a file with a float16 column. Save it as float32."
            ) from None
        said = causes(error)
        of_file = next((said[name] for name in said if name in _READING_A_FILE), None)
        fixes = _BAD_INPUT | (dict.fromkeys(_DAMAGED, f"It is damaged. {_REWRITE}") if of_file else {})
        for name in filter(said.__contains__, fixes):
            raise InputError(f"Bad input: {(of_file or said[name])[:400]} {fixes[name]}") from None
        raise
