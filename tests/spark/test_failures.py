from importlib import import_module

import pytest

from simspark import InputError
from simspark.spark.failures import failures_explained
from simspark.spark.packed import Packed


def test_a_package_that_the_workers_lack_is_named(spark):
    with pytest.raises(InputError, match=r"without absent_package.*PYSPARK_PYTHON"), failures_explained():
        Packed.of_tasks(spark, 1, lambda task: import_module("absent_package")).gather()
