import decimal

import numpy as np
import pyarrow as pa
import pytest

from simspark.errors import InputError
from simspark.numerics.cells import to_numbers


def test_numbers_from_text_and_decimals():
    np.testing.assert_equal(
        to_numbers(pa.array([" 1.5", "NA", "", None]), "x"), [1.5, np.nan, np.nan, np.nan]
    )
    assert to_numbers(pa.array([decimal.Decimal("0.25")]), "x") == [0.25]


@pytest.mark.parametrize(("cells", "message"), [(["1", "1,5"], "'x'.*1,5"), ([np.inf], "'x'.*infinite")])
def test_other_cells_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        to_numbers(pa.array(cells), "x")
