"""Bringing a worker's InputError back to the driver as itself, and explaining a missing package."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import Column
from pyspark.sql import functions as F

from simspark.errors import InputError

_IN_TRACEBACK = re.compile(r"^\s*simspark\.errors\.InputError: (.*?)(?:\n\s*\n|\n\s+at |\Z)", re.M | re.S)
_MISSING_MODULE = re.compile(r"^\s*ModuleNotFoundError: No module named '([\w.]+)'", re.M)


def refusal(message: str) -> Column:
    """An expression that ends the job with this InputError, for the rows that reach it."""
    return F.raise_error(f"\nsimspark.errors.InputError: {message}\n\n")


@contextmanager
def input_errors_unwrapped() -> Iterator[None]:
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
        raise
