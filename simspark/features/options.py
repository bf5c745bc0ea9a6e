"""The options that describe a table of mixed features, shared by `neighbors` and `embed`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from simspark.features.definition import TYPES, Feature
from simspark.options.base import OptionalTable, Options, Wanted, flag

POSTAL_COLUMNS = ("code", "latitude", "longitude")


def _by_name(features: object) -> object:
    """The command line gives a list of `NAME=TYPE,key=value`."""
    if isinstance(features, str):
        features = [features]
    if not isinstance(features, list | tuple):
        return features
    specs = {}
    for feature in features:
        name, equals, spec = str(feature).partition("=")
        if not (equals and name.strip()):
            raise ValueError(f"write {feature!r} as NAME=TYPE, where TYPE is one of {', '.join(TYPES)}")
        if name.strip() in specs:
            raise ValueError(f"the feature {name.strip()!r} is defined twice")
        specs[name.strip()] = spec
    return specs


class FeatureOptions(Options):
    topic = "Mixed features"

    features: Annotated[dict[str, Feature], BeforeValidator(_by_name)] = Field(
        {},
        description=f"A feature, as NAME=TYPE; repeat the flag for each. Types: {', '.join(TYPES)}. "
        "Settings follow after commas: price=numeric,scale=log,weight=2 or size=ordinal,levels=S,M,L or "
        "place=geo,latitude=lat,longitude=long. With none, the types are inferred and logged.",
    )
    postal_codes: OptionalTable = Field(
        None,
        description="A table with the columns code, latitude and longitude, for postal features. "
        "Without it or --geonames, codes are US ZIP codes.",
    )
    geonames: str | None = Field(
        None, description="A GeoNames postal code file on the driver, such as DE.txt, for postal features."
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        sources = [option for option in ("postal_codes", "geonames") if self.given(option)]
        postal = {name: feature for name, feature in self.features.items() if feature.type == "postal"}
        if len(sources) > 1:
            yield "--postal-codes and --geonames both say where postal codes lie. Give one of them."
        if sources and self.features and not postal:
            yield f"{flag(sources[0])} applies only to postal features. Add --feature NAME=postal."
        for name, feature in postal.items():
            if feature.country and not self.given("geonames"):
                yield f"The country of feature {name!r} picks rows of a GeoNames file. Add --geonames FILE."

    @property
    def is_text_alone(self) -> bool:
        """Whether all features are texts that are read in one way: as words, or by models."""
        ways = {(feature.type, feature.model is None) for feature in self.features.values()}
        return len(ways) == 1 and ways.pop()[0] == "text"

    def wanted_features(self, table: str = "input") -> Wanted:
        """The columns that the features need from the input, or from the table `postal_codes`."""
        if table == "postal_codes":
            return Wanted(text=POSTAL_COLUMNS[:1], numbers=POSTAL_COLUMNS[1:])

        def columns(*types: str) -> tuple[str, ...]:
            chosen = {name: feature for name, feature in self.features.items() if feature.type in types}
            return tuple(column for name, feature in chosen.items() for column in feature.columns(name))

        return Wanted(
            text=columns("category", "binary", "flag", "set", "postal", "color", "text"),
            numbers=columns("geo"),
            # A numeric feature may be a date, levels may be numbers or words, and a vector is an array.
            inferred=columns("numeric", "ordinal", "vector"),
            infer_others=not self.features,
        )
