"""Mixed tables for tests, and Gower's distance written out plainly from its definition."""

import math

import numpy as np
import pyarrow as pa

from simspark.features.definition import Feature
from simspark.features.encoders import FitSettings
from simspark.features.encoding import Encoding
from simspark.features.places import Gazetteer, us_zip_codes

TOWNS = {"A1": (52.5, 13.4), "B2": (48.1, 11.6), "C3": (53.6, 10.0), "D4": (50.9, 7.0)}
PAINTS = {"red": (255, 0, 0), "#00f": (0, 0, 255), "Silver": (192, 192, 192), "rgb(1, 2, 3)": (1, 2, 3)}
SIZES = ["S", "M", "L", "XL"]
MIXED = {
    "price": "numeric,weight=2",
    "area": "numeric,scale=log",
    "size": "ordinal,levels=S,M,L,XL",
    "brand": "category,weight=0.5",
    "used": "binary",
    "sale": "flag",
    "tags": "set,weight=3",
    "parts": "set",
    "place": "geo,latitude=lat,longitude=lon",
    "near": "geo,latitude=lat,longitude=lon,radius_km=300",
    "grid": "geo,latitude=lat,longitude=lon,metric=manhattan",
    "town": "postal",
    "paint": "color",
    "taste": "vector",
}


def fitted(table, specs, gazetteer=None, **settings):
    settings.setdefault("least_stored", 1)
    encoding = Encoding.unfitted({name: Feature.model_validate(spec) for name, spec in specs.items()})
    for encoder in encoding.encoders:
        encoder.learn(
            encoder.survey(table), FitSettings(lambda feature: gazetteer or us_zip_codes(), **settings)
        )
    return encoding


def towns():
    return Gazetteer(TOWNS)


def mixed_table(rows, seed=0, missing=0.15):
    random = np.random.default_rng(seed)

    def pick(choices):
        return random.choice(list(choices), rows).tolist()

    def subsets(choices):
        return [random.choice(choices, random.integers(4), replace=False).tolist() for _ in range(rows)]

    columns = {
        "price": (1e9 + random.integers(0, 50, rows)).tolist(),
        "area": random.normal(0, 100, rows).tolist(),
        "size": pick(SIZES),
        "brand": pick("abcdef"),
        "used": pick([True, False]),
        "sale": pick([0, 0, 1]),
        "tags": ["|".join(tags) for tags in subsets(list("uvwxyz"))],
        "parts": subsets([1, 2, 3, 4, 5]),
        "lat": random.uniform(45, 55, rows).tolist(),
        "lon": random.uniform(5, 15, rows).tolist(),
        "town": pick(TOWNS),
        "paint": pick(PAINTS),
        "taste": random.normal(size=(rows, 4)).tolist(),
    }
    types = pa.table(columns).schema
    holed = {
        name: [None if random.random() < missing else cell for cell in cells]
        for name, cells in columns.items()
    }
    return pa.table(holed, types).add_column(0, "id", pa.array(range(rows)))


def arc(a, b):
    """Vincenty's form, where the product uses the haversine."""
    north_a, north_b, east = math.radians(a[0]), math.radians(b[0]), math.radians(a[1] - b[1])
    across = math.cos(north_b) * math.sin(east)
    along = math.cos(north_a) * math.sin(north_b) - math.sin(north_a) * math.cos(north_b) * math.cos(east)
    dot = math.sin(north_a) * math.sin(north_b) + math.cos(north_a) * math.cos(north_b) * math.cos(east)
    return math.atan2(math.hypot(across, along), dot)


def plain_distances(table):
    """For each feature of MIXED, a square matrix with NaN where the feature is left out."""
    cells = table.to_pydict()
    cells["point"] = [
        None if None in point else point for point in zip(cells["lat"], cells["lon"], strict=True)
    ]

    def matrix(column, distance, convert=lambda cell: cell):
        values = [None if cell is None else convert(cell) for cell in cells[column]]
        known = np.array([value for value in values if isinstance(value, float | tuple)] or [0])
        box = (known.min(axis=0), known.max(axis=0))
        return np.array(
            [[np.nan if a is None or b is None else distance(a, b, box) for b in values] for a in values]
        )

    def ranged(a, b, box):
        return abs(a - b) / (box[1] - box[0])

    def jaccard(a, b, box):
        return 1 - len(a & b) / len(a | b) if a | b else np.nan

    def boxed_arc(a, b, box):
        return min(1, arc(a, b) / arc(*box))

    def cosine(a, b, box):
        return (1 - np.dot(a, b) / math.hypot(*a) / math.hypot(*b)) / 2

    return {
        "price": matrix("price", ranged, float),
        "area": matrix("area", ranged, lambda x: math.copysign(math.log(1 + abs(x)), x)),
        "size": matrix("size", lambda a, b, box: abs(a - b) / 3, SIZES.index),
        "brand": matrix("brand", lambda a, b, box: a != b),
        "used": matrix("used", lambda a, b, box: a != b),
        "sale": matrix("sale", lambda a, b, box: a != b if a or b else np.nan),
        "tags": matrix("tags", jaccard, lambda text: set(text.split("|")) - {""}),
        "parts": matrix("parts", jaccard, set),
        "place": matrix("point", boxed_arc),
        "near": matrix("point", lambda a, b, box: min(1, arc(a, b) * 6371.0088 / 300)),
        "grid": matrix("point", lambda a, b, box: np.abs(np.subtract(a, b)).sum() / (box[1] - box[0]).sum()),
        "town": matrix("town", boxed_arc, TOWNS.get),
        "paint": matrix("paint", lambda a, b, box: math.dist(a, b) / (255 * 3**0.5), PAINTS.get),
        "taste": matrix("taste", cosine),
    }


def plain_scores(distances, names, power=1):
    parts = np.array([distances[name] for name in names], float)
    weights = np.array([Feature.model_validate(MIXED[name]).weight for name in names])[:, None, None]
    with np.errstate(invalid="ignore"):
        means = np.nansum(weights * parts**power, axis=0) / (weights * ~np.isnan(parts)).sum(axis=0)
    return means ** (1 / power)


def plain_lists(scores, k, allowed=lambda query, candidate: True):
    """(id, neighbor, score) in the order of id and rank."""
    lists = []
    for query, row in enumerate(scores):
        others = [at for at in np.flatnonzero(~np.isnan(row)).tolist() if at != query and allowed(query, at)]
        lists += [(query, at, row[at]) for at in sorted(others, key=lambda at: (round(row[at], 11), at))[:k]]
    return lists
