"""The failures of Spark jobs that a user can mend: a task's InputError, a bad file or a missing package."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import Column
from pyspark.sql import functions as F

from simspark.errors import InputError

_IN_TRACEBACK = re.compile(
    r"^\s*simspark\.errors\.(?:Input|TooLarge)Error: (.*?)(?:\n\s*\n|\n\s+at |\Z)", re.M | re.S
)
_MISSING_MODULE = re.compile(r"^\s*ModuleNotFoundError: No module named '([\w.]+)'", re.M)
# What Spark says when the fault is the input's, and the fix.
_BAD_INPUT = {
    r"[^\n]*is not a Parquet file[^\n]*": "Remove or rewrite that file.",
    r"\[CANNOT_READ_FILE_FOOTER\][^\n]*": "Remove or rewrite that file.",
    r"Malformed records are detected[^\n]*": "Each line of a JSON Lines file is one whole object.",
    r"(\[PARQUET_TYPE_ILLEGAL\] )?Illegal Parquet type[^\n]*": "Give the path to a job, which reads it.",
    r"\[FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH\][^\n]*": "Give a column one type in all files.",
    r"Parquet column cannot be converted[^\n]*": "Give a column one type in all files.",
    r"\[CAST_INVALID_INPUT\][^\n]*?malformed\.": "In --where, ids and text take quotes: id = '7'.",
    r"ParquetMetadataConverter.getLogicalTypeAnnotation": (
        "failed. Spark 3.5's own reader cannot open a file with a float16 column: save it as float32."
    ),
    r"Encountered error while reading file [^\n]*(?=(?s:.*)(end of input stream|not decompress|not read class"
    r"|not read page|header check|ZstdIO|Truncated))": "It is damaged: remove or rewrite it.",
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
        # Spark hands over a task's failure only as the text of its traceback.
        if found := _IN_TRACEBACK.search(str(error)):
            raise InputError(found[1].strip()) from None
        if found := _MISSING_MODULE.search(str(error)):
            raise InputError(
                f"Spark's workers run a Python without {found[1]}. Before Spark starts, set PYSPARK_PYTHON "
                "to one that has simspark, or activate its environment."
            ) from None
        if "No space left on device" in str(error) and not isinstance(error, OSError):
            raise OSError(errno.ENOSPC, "A disk is full: the output's, or that of spark.local.dir") from None
        for pattern, fix in _BAD_INPUT.items():
            if found := re.search(pattern, str(error)):
                raise InputError(f"Bad input: {found[0].rpartition('Exception: ')[2][:400]} {fix}") from None
        raise
