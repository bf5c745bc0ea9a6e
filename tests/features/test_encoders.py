import datetime
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark.errors import InputError
from simspark.features.colors import to_rgb
from simspark.features.encoders import FitSettings
from simspark.features.encoding import Encoding
from simspark.features.places import Gazetteer, read_geonames, us_zip_codes
from simspark.features.survey import Survey
from tests.features.tables import MIXED, fitted, mixed_table, towns

NAN = np.nan


def encoded(cells, spec, later=None):
    table = pa.table({"x": cells})
    return fitted(table, {"x": spec}).encode(table if later is None else pa.table({"x": later})).numbers


@pytest.mark.parametrize(
    ("cells", "spec", "expected"),
    [
        ([0, 5e10, 2e11], "numeric", [0, 0.25, 1]),
        (["1", " 3", "NA", "2"], "numeric", [0, 1, NAN, 0.5]),
        ([0, 9, 99], "numeric,scale=log", [0, 0.5, 1]),
        ([datetime.date(2020, 1, day) for day in (1, 2, 5)], "numeric", [0, 0.25, 1]),
        (["10", "9", "100", "9.0"], "ordinal", [0.5, 0, 1, 0]),
        (["b", "c", "a", None], "ordinal", [0.5, 1, 0, NAN]),
        (["NA", "good", "null"], "ordinal,levels=NA,poor,good", [0, 1, NAN]),
        ([1.0, 3.0], "ordinal,levels=1,2,3,4,5", [0, 0.5]),
        (["b", " b ", "None", "", "N/A"], "category", [1, 1, 2, NAN, NAN]),
        ([7.0, NAN], "category", [1, NAN]),
        ([0.0, -0.0, 1.0], "category", [1, 1, 2]),
        ([1e200, 2e200, 5e200], "numeric", [0, 0.25, 1]),
        ([1e-200, 2e-200, 5e-200], "numeric", [0, 0.25, 1]),
        (["[3.0, 4.0]", "[ 0. -2.]", "{1,0}", "[]"], "vector", [0.6, 0, 1, NAN]),
        (["Yes", "f", "1", ""], "flag", [1, 0, 1, NAN]),
        (["NA", "Nan", "NA", "nan"], "category", [1, 2, 1, NAN]),
        (["a| b|a|", "", None, "N/A"], "set", [2, 0, NAN, NAN]),
        ([["a", None], [], None], "set", [1, 0, NAN]),
    ],
)
def test_cells_become_numbers(cells, spec, expected):
    np.testing.assert_allclose(encoded(cells, spec)[:, 0], expected)


def test_later_rows_keep_the_fitted_meaning():
    np.testing.assert_allclose(encoded([0, 10], "numeric", later=[20])[:, 0], [2])
    np.testing.assert_allclose(encoded([1, 2, 10], "ordinal", later=[6, 11])[:, 0], [0.75, 1])
    np.testing.assert_allclose(encoded(["a", "b"], "category", later=["b", "new"])[:, 0], [2, 0])
    np.testing.assert_allclose(
        encoded(["1.50", "2.0"], "category", later=[2.0, 1.5, 20.0, None])[:, 0], [2, 1, 0, NAN]
    )
    np.testing.assert_allclose(encoded(["FALSE", "TRUE"], "binary", later=[True, False])[:, 0], [2, 1])
    with pytest.raises(InputError, match=r"'x' holds 1e\+200"):
        encoded([0, 10], "numeric", later=[1e200])


def test_vectors_without_a_direction_are_missing():
    vectors = encoded([[3e200, 4e200], [0.0, 0.0], [1.0, None], None, []], "vector")
    np.testing.assert_allclose(vectors, [[0.6, 0.8], *[[NAN, NAN]] * 4])


@pytest.mark.parametrize(
    ("cells", "spec", "message"),
    [
        (["1", "cheap"], "numeric", "'x'.*cheap"),
        (["S", "XXL"], "ordinal,levels=S,M", "'XXL', which is not among the levels"),
        (["a", "b", "c"], "binary", "has 3 values.*category"),
        (["maybe"], "flag", "holds 'maybe'"),
        ([[1.0], [1.0, 2.0]], "vector", "vectors of 1 and of 2 numbers"),
        ([1.0], "vector", "an array of numbers"),
        (["[1 ... 2]"], "vector", r"'x'.*\.\.\."),
        ([1.0, 2.0, -1.7976931348623157e308], "numeric", r"'x' holds -1.8e\+308"),
        ([1.0, 2.0, 3.4028235e38], "numeric", r"'x' holds 3.4e\+38"),
        ([["a"]], "category", "set or vector"),
        ([-122.3], "geo,latitude=x,longitude=x", "latitude -122.3.*swapped"),
        (["red"], "color,names.rust=rusty", "'rusty', which is no colour"),
    ],
)
def test_bad_cells_are_named(cells, spec, message):
    with pytest.raises(InputError, match=message):
        encoded(cells, spec)


@pytest.mark.parametrize(
    ("text", "rgb"),
    [
        ("Dark Slate-Grey", (47, 79, 79)),
        ("#F80", (255, 136, 0)),
        ("ff8800", (255, 136, 0)),
        ("RGB(1, 2, 3)", (1, 2, 3)),
        ("rgb(100%, 0%, 20%)", (255, 0, 51)),
        ("rgb(256, 0, 0)", None),
        ("rgb(-1, 0, 0)", None),
        ("champagne", None),
    ],
)
def test_colours(text, rgb):
    assert to_rgb(text) == rgb


def test_own_colour_names_are_added_and_others_reported():
    table = pa.table({"x": ["Gun Metal", "champagne", "champagne", None]})
    (encoder,) = fitted(table, {"x": "color,names.gunmetal=#333"}).encoders
    np.testing.assert_allclose(encoder.encode(table)[:, 0], [0.2, NAN, NAN, NAN])
    assert encoder.unknown(encoder.survey(table)) == {"champagne": 2}


@pytest.mark.parametrize(
    "code", ["02134", "2134", "2134.0", "02134-1234", "021341234", "21341234", "02134 1234"]
)
def test_spellings_of_a_zip_code_in_boston(code):
    assert us_zip_codes().find(code) == pytest.approx((42.35, -71.13), abs=0.03)


@pytest.mark.parametrize("code", ["09000", "00000", "SW1A 1AA", "123456"])
def test_unplaced_and_foreign_codes_are_unknown(code):
    assert us_zip_codes().find(code) is None


def test_an_own_table_ignores_case_and_spaces():
    gazetteer = Gazetteer.of(
        ["SW1A 1AA", "01067", "X", None], np.array([[51.5, 0], [51, 13], [0, 0], [1, 1]]), "it"
    )
    assert [gazetteer.find(code) for code in ("sw1a1aa", "1067", "X")] == [(51.5, 0), (51, 13), None]


def test_a_geonames_file(tmp_path):
    places = [
        ("DE", "01067", 51, 13),
        ("DE", "01067", 52, 14),
        ("NA", "01067", -22, 17),
        ("DE", "99999", "", ""),
    ]
    path = tmp_path / "all.txt"
    path.write_text("".join(f'{c}\t{code}\t"Town\t\t\t\t\t\t\t{y}\t{x}\t4\n' for c, code, y, x in places))
    assert read_geonames(str(path), "de").places == {"1067": (51.5, 13.5)}
    assert read_geonames(str(path), "NA").places == {"1067": (-22, 17)}
    with pytest.raises(InputError, match=r"codes of DE, NA.*country=DE"):
        read_geonames(str(path), None)
    path.write_text("code,lat,long\n1,2,3\n")
    with pytest.raises(InputError, match="must be a GeoNames"):
        read_geonames(str(path), None)


def test_new_codes_of_another_country_are_not_taken_for_zip_codes():
    (encoder,) = fitted(
        pa.table({"x": ["10115"]}), {"x": "postal"}, Gazetteer({"10115": (52.5, 13.4)})
    ).encoders
    survey = encoder.survey(pa.table({"x": ["10115", "10117"]}))
    encoder.learn(survey, FitSettings(lambda feature: us_zip_codes()))
    assert us_zip_codes().find("10117")
    assert encoder.unknown(survey) == {"10117": 1}


@given(st.permutations(range(30)), st.integers(0, 30))
def test_the_fit_is_the_same_for_any_order_and_split(order, split):
    table = mixed_table(30)
    whole, shuffled = fitted(table, MIXED, towns()), table.take(order)
    pieced = Encoding.unfitted(whole.features)
    for encoder in pieced.encoders:
        survey = Survey()
        for piece in (shuffled[:split], shuffled[split:]):
            survey.add(encoder.survey(piece), encoder.name)
        encoder.learn(survey, FitSettings(lambda feature: towns()))
    assert json.dumps(pieced.to_json()) == json.dumps(whole.to_json())


def test_stored_encoders_encode_alike():
    table = mixed_table(40)
    encoding = fitted(table, MIXED, towns())
    before, after = (
        encoding.encode(table),
        Encoding.from_json(json.loads(json.dumps(encoding.to_json()))).encode(table),
    )
    np.testing.assert_array_equal(after.numbers, before.numbers)
    np.testing.assert_array_equal(after.members.toarray(), before.members.toarray())
