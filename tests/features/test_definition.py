import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simspark.embed.options import EmbedOptions
from simspark.errors import InputError
from simspark.features.definition import Feature, as_toml
from simspark.features.options import FeatureOptions


def test_flags_and_tables_define_the_same_features():
    flags = [
        "price=numeric, scale=log, weight=2",
        "size=ordinal,levels=1,2,3,weight=3",
        "tags=set,separator=,,column=Tag List",
        "paint=color,names.gun metal=rgb(1, 2, 3)",
        "brand=category",
    ]
    tables = {
        "price": {"type": "numeric", "scale": "log", "weight": 2},
        "size": {"type": "ordinal", "levels": [1, 2, 3], "weight": 3},
        "tags": {"type": "set", "separator": ",", "column": "Tag List"},
        "paint": {"type": "color", "names": {"gun metal": "rgb(1, 2, 3)"}},
        "brand": "category",
    }
    assert FeatureOptions.parse({"features": flags}) == FeatureOptions.parse({"features": tables})


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_survives_the_logged_toml(name, text):
    features = {
        name: Feature(type="set", separator=text, weight=1e-7),
        name + "!": Feature(type="color", names={text: name}),
    }
    assert FeatureOptions.parse(tomllib.loads(as_toml(features))["job"]).features == features


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["price"]}, "NAME=TYPE"),
        ({"features": ["price=number"]}, "price is 'number': its type must be one of numeric"),
        ({"features": ["a=set", "a=flag"]}, "defined twice"),
        ({"features": ["a=category,scale=log"]}, "no setting 'scale'"),
        ({"features": ["a=numeric,weight=0"]}, "greater than 0"),
        ({"features": ["a=geo,latitude=y"]}, "names two columns"),
        ({"features": ["a=ordinal,levels=x,x"]}, "only once"),
        ({"features": ["a=postal,country=DE"]}, "Add --geonames"),
        ({"features": ["a=set"], "geonames": "DE.txt"}, "only to postal features"),
        ({"geonames": "DE.txt", "postal_codes": "codes.csv"}, "Give one of them"),
        ({"model": "last", "epochs": 3}, "--epochs applies to training"),
        ({"model": "last", "warm_start": "last"}, "--warm-start applies to training"),
        ({"repeats": "last"}, "needs --time"),
        ({"time": "day"}, "only with --repeats last"),
        ({"label": "id"}, "is the id"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        EmbedOptions.parse({"id": "id", **options})
