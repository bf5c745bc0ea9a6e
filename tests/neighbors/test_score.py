import subprocess
import sys

import numpy as np
import pytest

import simspark

A, B = [5, 3, 4, 1, 2, np.nan], [4, 1, 4, 2, np.nan, 5]
ONES, OTHERS = [1, 1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("a", "b", "measure", "expected"),
    [
        (ONES, OTHERS, "cosine", 0.447214),
        (ONES, OTHERS, "dot", 2),
        (
            [6, 12, 13, 17, 22, 25, 27, 29, 30, 32],
            [45, 47, 39, 58, 68, 76, 75, 74, 78, 81],
            "pearson",
            0.947219,
        ),
        (
            [56, 75, 45, 71, 62, 64, 58, 80, 76, 61],
            [66, 70, 40, 60, 65, 56, 59, 77, 67, 63],
            "spearman",
            0.672727,
        ),
        *(([1, 3, 2, 4], [1, 4, 2, 3], form, 0.666667) for form in ("kendall", "kendall-a", "gamma")),
        (1e9 + np.array([1, 2, 3, 4]), 1e9 + np.array([1, 3, 2, 4]), "pearson", 0.8),
        ([3, 3, 3], [1, 2, 3], "pearson", np.nan),
        ([1, 2, 3], [1, 3, 1], "pearson", 0),
        (A, B, "cosine", 0.702112),
        (A, B, "centered-cosine", 0.461880),
        (A, B, "spearman", 0.737865),
        ([1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [0, 1, 1, 1, 1, 1, 0, 0, 0, 0], "llr", 1.726092),
    ],
)
def test_worked_values(a, b, measure, expected):
    assert simspark.score(a, b, measure) == pytest.approx(expected, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(("point", "squared"), [((0, 1), 5), ((1.5, 1.5), 4)])
def test_mahalanobis_under_a_given_covariance(point, squared):
    distance = simspark.score((0.5, 0.5), point, "mahalanobis", covariance=[[0.3, 0.2], [0.2, 0.3]])
    assert distance**2 == pytest.approx(squared)


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        ([1, 2, 3], {}, "of one length"),
        ([1, 2], {"measure": "cosin"}, "Did you mean 'cosine'"),
        ([1, 2], {"p": 3}, "--p applies only to minkowski"),
        ([1, 2], {"measure": "mahalanobis"}, "needs `covariance`"),
        ([1, 2], {"measure": "mahalanobis", "covariance": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ([1, np.nan], {"measure": "euclidean"}, "complete vectors only"),
        ([1, 2], {"measure": "rp3beta"}, "depends on the whole table"),
        ([1, 2], {"measure": "next"}, "depends on the whole table"),
    ],
)
def test_mistakes_are_named(b, options, message):
    with pytest.raises(simspark.InputError, match=message):
        simspark.score([1, 2], b, **options)


def test_it_imports_no_spark():
    code = "import sys, simspark; simspark.score([1, 2], [2, 1]); sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
