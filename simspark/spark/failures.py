"""Bringing a worker's InputError back to the driver as itself, and explaining a missing package."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from simspark.errors import InputError

_IN_TRACEBACK = re.compile(r"^\s*simspark\.errors\.InputError: (.*?)(?:\n\s*\n|\n\s+at |\Z)", re.M | re.S)
_MISSING_MODULE = re.compile(r"^\s*ModuleNotFoundError: No module named '([\w.]+)'", re.M)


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
