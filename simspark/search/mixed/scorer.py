"""Scoring tiles of mixed features: what each feature type means to the Gower kernel."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from simspark.features.encoders import Encoder, Geo, Set, Words
from simspark.features.encoding import EncodedRows, Encoding
from simspark.features.places import EARTH_RADIUS_KM, on_sphere
from simspark.search import keys
from simspark.search.measures import MEASURES
from simspark.search.mixed import gower
from simspark.search.mixed.shared_words import MOST_WORDS, SharedWords
from simspark.search.pairs import Rule
from simspark.search.tile import RowScorer, Tile, rule_of
from simspark.search.topk import Found, finish

_KINDS = {
    "flag": gower.FLAG,
    "set": gower.SET,
    "color": gower.EUCLIDEAN,
    "vector": gower.ANGLE,
    "text": gower.WORDS,
}
# What a gap counts as, unless it is skipped: about the distance of two unrelated values. Otherwise 1.
_GAPS = dict.fromkeys(("numeric", "ordinal", "geo", "postal", "color"), 1 / 3) | {
    "binary": 0.5,
    "vector": 0.5,
}
_FLOAT32_STEP = float(np.finfo(np.float32).eps)
_REASON = [pa.field("feature", pa.string()), pa.field("distance", pa.float64())]
_WORDS = pa.field("words", pa.list_(pa.string()))
_USUAL_MEMBERS = 8


class EncodedScorer(RowScorer[EncodedRows]):
    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.width = sum(map(_usual_width, encoding.encoders))

    def encode(self, table: pa.Table) -> tuple[EncodedRows, np.ndarray]:
        rows = self.encoding.encode(table)
        return rows, ~np.isnan(rows.numbers).all(axis=1)

    def join_rows(self, parts: Sequence[EncodedRows], places: Sequence[np.ndarray]) -> EncodedRows:
        members = sparse.vstack([part.members for part in parts], "csr")
        return EncodedRows(np.concatenate([part.numbers for part in parts]), members).take(
            keys.source_rows(places)
        )


class FeatureScorer(EncodedScorer):
    def __init__(self, measure: str, encoding: Encoding, skips_gaps: bool = True) -> None:
        super().__init__(encoding)
        self.measure, encoders = measure, encoding.encoders
        self._words = {
            at: SharedWords(encoding, [own.name]) for at, own in enumerate(encoders) if isinstance(own, Words)
        }
        self._reason = [*_REASON, _WORDS] if self._words else _REASON
        self.fields = (pa.field("reasons", pa.list_(pa.struct(self._reason))),)
        self.detail_bytes = 32 * (len(encoders) + MOST_WORDS * len(self._words))
        kinds = np.array([_kind(each) for each in encoders])
        weights = np.array([each.feature.weight for each in encoders])
        widths = np.array([each.width for each in encoders])
        self._features = gower.Features(
            kinds,
            weights / weights.sum(),
            np.array([_reach(each) for each in encoders]),
            np.array([np.nan if skips_gaps else _GAPS.get(each.feature.type, 1.0) for each in encoders]),
            np.cumsum([0, *widths]),
            np.cumsum([0, *widths + (kinds == gower.ARC)]),
            MEASURES[measure].p == 2,
            Rule(0, 0.0, 0.0),
        )

    def top_k(self, tile: Tile[EncodedRows]) -> Found:
        best, screen = tile.new_top_k(), self._screen(tile.queries, tile.candidates)
        sides = (_plain(tile.queries), _plain(tile.candidates))
        scratch = (np.empty((4, gower.RUN), np.float32), np.empty(len(self._features.kinds)))
        rows = tile.self_rows.astype(np.int64)
        gower.nearest(best, self._with_rule(), screen, *sides, rows, tile.mirrored, tile.strips(), *scratch)
        return finish(best)

    def details(self, tile: Tile[EncodedRows], queries: np.ndarray, candidates: np.ndarray) -> pa.Array:
        """The distance on each feature, and then the codes of each text's shared words."""
        left, right = queries.astype(np.int64), candidates.astype(np.int64)
        distances = gower.feature_distances(
            self._with_rule(), _plain(tile.queries), left, _plain(tile.candidates), right
        )
        codes = [words.codes(tile.queries, left, tile.candidates, right) for words in self._words.values()]
        cells = np.hstack([distances, *codes]) if codes else distances
        return pa.FixedSizeListArray.from_arrays(cells.ravel(), cells.shape[1])

    def columns(self, entries: np.ndarray, details: pa.Array | None) -> Sequence[pa.Array]:
        """`reasons`: the features by what they add to the score; missing ones last, with a null distance."""
        assert details is not None
        cells = details.flatten().to_numpy().reshape(-1, details.type.list_size)
        parts, codes = np.hsplit(cells, [len(self._features.kinds)])
        added = self._features.weights * parts ** MEASURES[self.measure].p
        order = np.argsort(-added, axis=1, kind="stable")
        names = pa.array(self.encoding.features, pa.string()).take(order.ravel())
        distances = pa.array(np.take_along_axis(parts, order, axis=1).ravel(), from_pandas=True)
        offsets = np.arange(0, order.size + 1, order.shape[1], dtype=np.int32)
        reasons = [names, distances, *([self._spelled(codes, order)] if self._words else [])]
        return [pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(reasons, fields=self._reason))]

    def _spelled(self, codes: np.ndarray, order: np.ndarray) -> pa.Array:
        """The shared words of each pair's features in that order: null for a feature that is no text."""
        lists, places = [], np.full(order.shape, -1)
        for turn, (at, words) in enumerate(self._words.items()):
            lists.append(words.spelled(codes[:, turn * MOST_WORDS : (turn + 1) * MOST_WORDS]))
            places[order == at] = turn * len(order) + np.arange(len(order))
        return pa.concat_arrays(lists).take(pa.array(places.ravel(), mask=places.ravel() < 0))

    def _with_rule(self) -> gower.Features:
        return self._features._replace(rule=rule_of(MEASURES[self.measure]))

    def _screen(self, queries: EncodedRows, candidates: EncodedRows) -> gower.Screen:
        features = self._features
        points = [
            self._points(side) for side in ([queries] if queries is candidates else [queries, candidates])
        ]
        largest = np.max([np.fmax.reduce(np.abs(each), axis=0, initial=1.0) for each in points], axis=0)
        # Float32 holds codes and sizes exactly, and scaled numbers are at most 1. Points can lie far out,
        # and the error of a text grows with its size.
        rough = np.where(
            features.kinds > gower.SET, np.add.reduceat(largest, features.screen_starts[:-1]), 1.0
        )
        error = _FLOAT32_STEP * (8 * features.weights @ rough + 2 * len(features.kinds) + 8)
        plain = np.flatnonzero(features.kinds == gower.DIFFERENCE)
        padding = (0, -len(plain) % 4)
        holders = candidates.members.tocsc()
        return gower.Screen(
            points[0],
            np.ascontiguousarray(points[-1].T),
            np.pad(features.screen_starts[plain], padding).reshape(-1, 4),
            np.pad(features.weights[plain], padding).reshape(-1, 4).astype(np.float32),
            np.pad(features.gaps[plain], padding).reshape(-1, 4).astype(np.float32),
            holders.indptr.astype(np.int64),
            holders.indices.astype(np.int32),
            holders.data.astype(np.float32),
            np.float32(error),
        )

    def _points(self, rows: EncodedRows) -> np.ndarray:
        """The rows in float32, placed so that a plain distance between them is at most the feature's."""
        features = self._features
        points = np.empty((len(rows.numbers), features.screen_starts[-1]), np.float32)
        for at, (encoder, span) in enumerate(
            zip(self.encoding.encoders, self.encoding.number_spans, strict=True)
        ):
            numbers = rows.numbers[:, span]
            if isinstance(encoder, Geo) and encoder.corners:
                place = on_sphere if features.kinds[at] == gower.ARC else np.asarray
                numbers = place(numbers) - place(np.array(encoder.corners[:1]))
            elif isinstance(encoder, Geo):
                numbers = numbers[:, :1]  # missing in every row
            reach = 2 if features.kinds[at] == gower.ANGLE else features.reaches[at]
            points[:, features.screen_starts[at] : features.screen_starts[at + 1]] = numbers / reach
        return points


def _plain(rows: EncodedRows) -> gower.FeatureRows:
    # One memory layout and one set of types, so that the kernel is compiled once.
    numbers = np.require(rows.numbers, np.float64, ["C", "W"])
    members, weights = rows.members, np.require(rows.members.data, np.float64, "W")
    return gower.FeatureRows(
        numbers, members.indptr.astype(np.int64), members.indices.astype(np.int32), weights
    )


def _usual_width(encoder: Encoder) -> int:
    if isinstance(encoder, Words):
        return round(1.5 * encoder.usual_size)  # a weight and a code for each term
    return _USUAL_MEMBERS if isinstance(encoder, Set) else encoder.width


def _kind(encoder: Encoder) -> int:
    if isinstance(encoder, Geo):
        return gower.TAXICAB if encoder.feature.metric == "manhattan" else gower.ARC
    return gower.ANGLE if encoder.feature.model else _KINDS.get(encoder.feature.type, gower.DIFFERENCE)


def _reach(encoder: Encoder) -> float:
    """The length that counts as distance 1. For places it is in degrees under `manhattan`, else radians."""
    if not isinstance(encoder, Geo):
        return float(np.sqrt(3)) if encoder.feature.type == "color" else 1.0
    taxicab = _kind(encoder) == gower.TAXICAB
    if radius := encoder.feature.radius_km:
        return float(np.degrees(radius / EARTH_RADIUS_KM)) if taxicab else radius / EARTH_RADIUS_KM
    (south, west), (north, east) = encoder.corners or ((0, 0), (0, 0))
    diagonal = (
        north - south + east - west if taxicab else gower.great_circle.py_func(south, west, north, east)
    )
    # Where the corners coincide, equal places are 0 apart and any others 1.
    return max(float(diagonal), 1e-12)
