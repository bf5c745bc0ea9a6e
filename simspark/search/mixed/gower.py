"""Gower's distance over mixed features: screened in float32 many candidates at a time, then scored exactly.

A pair can enter a list only if its weighted mean distance is at most the list's worst, t. With weights that
add up to 1, and t standing in for each skipped feature, that is `sum(weight * distance) <= t`: no division,
and one vectorised pass a feature. The few pairs that pass, within the screen's error, are scored in float64.
"""

from typing import NamedTuple

import numpy as np

from simspark.numerics.compiling import inlined, kernel, lean_kernel
from simspark.search.pairs import Rule, evaluate
from simspark.search.topk import TopK, offer

# How a feature's numbers become a distance.
DIFFERENCE = 0  # absolute, capped at 1, so that it also compares the codes of categories
FLAG = 1
SET = 2  # the number is the set's size
ARC = 3  # latitude and longitude in degrees; on the screen x, y and z, whose chord is never longer
TAXICAB = 4
EUCLIDEAN = 5
ANGLE = 6  # between vectors of length 1
WORDS = 7  # a set whose members' weights make a vector of length 1

# So many candidates' screen columns stay in the first-level cache while all queries pass over them.
RUN = 512
_GLANCE = 64
_ONE = np.float32(1)


class Features(NamedTuple):
    """How to compare rows. Arrays have an entry for each feature; the `starts` have one more."""

    kinds: np.ndarray
    weights: np.ndarray  # they add up to 1
    reaches: np.ndarray  # the length that counts as distance 1
    gaps: np.ndarray  # what a missing value adds to the mean, or NaN if the feature is then skipped
    starts: np.ndarray  # of the columns of `FeatureRows.numbers`
    screen_starts: np.ndarray  # of the columns of the screen
    squared: bool  # whether the mean is taken of the distances' squares
    rule: Rule  # from that mean to the score


class FeatureRows(NamedTuple):
    numbers: np.ndarray  # (rows, columns) float64, NaN where missing
    member_starts: np.ndarray
    members: np.ndarray  # of all sets of a row in turn, ascending
    member_weights: np.ndarray


class Screen(NamedTuple):
    queries: np.ndarray  # (queries, columns) float32, in units of the reach
    candidates: np.ndarray  # (columns, candidates) float32
    fours: np.ndarray  # (groups, 4): the columns of the DIFFERENCE features
    four_weights: np.ndarray  # float32, with zeros where the last group is padded
    four_gaps: np.ndarray
    holder_starts: np.ndarray
    holders: np.ndarray  # for each member, the candidates that have it, ascending
    holder_weights: np.ndarray  # float32
    error: np.float32  # the most that float32 can add to a weighted sum


@inlined
def great_circle(latitude_a: float, longitude_a: float, latitude_b: float, longitude_b: float) -> float:
    """In radians, between points in degrees."""
    north, east = np.radians(latitude_a - latitude_b), np.radians(longitude_a - longitude_b)
    rings = np.cos(np.radians(latitude_a)) * np.cos(np.radians(latitude_b))
    haversine = np.sin(north / 2) ** 2 + rings * np.sin(east / 2) ** 2
    return 2 * np.arcsin(np.sqrt(min(haversine, 1.0)))


@inlined
def _shared_members(first: np.ndarray, second: np.ndarray) -> int:
    shared = a = b = 0
    while a < len(first) and b < len(second):
        one, other = first[a], second[b]
        shared += one == other
        a += one <= other
        b += one >= other
    return shared


@inlined
def _word_distance(first: FeatureRows, a: int, a_end: int, second: FeatureRows, b: int, b_end: int) -> float:
    """1 - cosine, as half the squared differences, so that equal texts are exactly 0 apart."""
    squares = 0.0
    while a < a_end or b < b_end:
        in_a = b == b_end or (a < a_end and first.members[a] <= second.members[b])
        in_b = a == a_end or (b < b_end and second.members[b] <= first.members[a])
        squares += (
            (first.member_weights[a] if in_a else 0.0) - (second.member_weights[b] if in_b else 0.0)
        ) ** 2
        a, b = a + in_a, b + in_b
    return squares / 2


@inlined
def _length(kind: int, a: np.ndarray, b: np.ndarray) -> float:
    """Between two points, before it is divided by the reach."""
    if kind == ARC:
        return great_circle(a[0], a[1], b[0], b[1])
    if kind == TAXICAB:
        return abs(a[0] - b[0]) + abs(a[1] - b[1])
    squares = 0.0
    for column in range(len(a)):
        squares += (a[column] - b[column]) ** 2
    # For unit vectors a quarter of the squares is (1 - cosine) / 2, without its cancellation.
    return np.sqrt(squares) if kind == EUCLIDEAN else squares / 4


@inlined
def _size(number: float) -> int:
    return int(number) if number > 0 else 0


@inlined
def _score(
    features: Features,
    queries: FeatureRows,
    query: int,
    candidates: FeatureRows,
    candidate: int,
    out: np.ndarray,
) -> float:
    """The pair's distance, with that of each feature left in `out`; NaN where there is none."""
    a, b = queries.numbers[query], candidates.numbers[candidate]
    next_a, next_b = queries.member_starts[query], candidates.member_starts[candidate]
    total = weight = 0.0
    is_compared = False
    for feature in range(len(features.kinds)):
        kind, at = features.kinds[feature], np.uint32(features.starts[feature])
        distance = abs(a[at] - b[at])
        if kind == SET:
            set_a = queries.members[next_a : next_a + _size(a[at])]
            set_b = candidates.members[next_b : next_b + _size(b[at])]
            next_a, next_b = next_a + len(set_a), next_b + len(set_b)
            shared = _shared_members(set_a, set_b)
            distance = (a[at] + b[at] - 2 * shared) / (a[at] + b[at] - shared)
        elif kind == WORDS:
            end_a, end_b = next_a + _size(a[at]), next_b + _size(b[at])
            if distance == distance:
                distance = _word_distance(queries, next_a, end_a, candidates, next_b, end_b)
            next_a, next_b = end_a, end_b
        elif kind == FLAG:
            distance /= a[at] + b[at]  # 0 / 0 where both are false
        elif kind != DIFFERENCE and distance == distance:
            end = features.starts[feature + 1]
            distance = _length(kind, a[at:end], b[at:end]) / features.reaches[feature]
        out[feature] = distance = 1.0 if distance > 1.0 else distance
        if distance == distance:
            total += features.weights[feature] * (distance * distance if features.squared else distance)
            weight += features.weights[feature]
            is_compared = True
        elif features.gaps[feature] >= 0 and np.isnan(a[at] + b[at]):
            total += features.weights[feature] * features.gaps[feature]
            weight += features.weights[feature]
    return evaluate(features.rule, (1.0, total / weight if is_compared else np.nan, 0.0, 0.0, 1.0, 1.0))


@kernel
def feature_distances(
    features: Features,
    queries: FeatureRows,
    query_rows: np.ndarray,
    candidates: FeatureRows,
    candidate_rows: np.ndarray,
) -> np.ndarray:
    """A (pairs, features) array, NaN where a feature is missing."""
    parts = np.empty((len(query_rows), len(features.kinds)))
    for pair in range(len(parts)):
        _score(features, queries, query_rows[pair], candidates, candidate_rows[pair], parts[pair])
    return parts


@inlined
def _term(distance: np.float32, squared: bool, gap: np.float32, bound: np.float32) -> np.float32:
    capped = _ONE if distance > _ONE else distance  # NaN stays
    term = capped * capped if squared else capped
    stand_in = gap if gap == gap else bound
    return term if term == term else stand_in


@inlined
def _add_differences(
    screen: Screen, point: np.ndarray, start: int, squared: bool, bounds: np.ndarray, sums: np.ndarray
) -> None:
    """Numbers and categories, the commonest features, four to a pass: storing the sums is the slow part."""
    for group in range(len(screen.fours)):
        first, second, third, fourth = screen.fours[group]
        a, b = screen.candidates[first][start:], screen.candidates[second][start:]
        c, d = screen.candidates[third][start:], screen.candidates[fourth][start:]
        query_a, query_b, query_c, query_d = point[first], point[second], point[third], point[fourth]
        weight_a, weight_b, weight_c, weight_d = screen.four_weights[group]
        gap_a, gap_b, gap_c, gap_d = screen.four_gaps[group]
        for j in range(len(sums)):
            bound = bounds[j]
            sums[j] += (
                weight_a * _term(abs(a[j] - query_a), squared, gap_a, bound)
                + weight_b * _term(abs(b[j] - query_b), squared, gap_b, bound)
            ) + (
                weight_c * _term(abs(c[j] - query_c), squared, gap_c, bound)
                + weight_d * _term(abs(d[j] - query_d), squared, gap_d, bound)
            )


@inlined
def _point_distances(kind: int, point: np.ndarray, columns: np.ndarray, start: int, out: np.ndarray) -> None:
    out[:] = 0
    for column in range(len(point)):
        values, value = columns[column][start : start + len(out)], point[column]
        if kind == FLAG:
            for j in range(len(out)):
                out[j] = abs(values[j] - value) / (values[j] + value)  # 0 / 0 where both are false
        elif kind == TAXICAB:
            for j in range(len(out)):
                out[j] += abs(values[j] - value)
        else:
            for j in range(len(out)):
                out[j] += (values[j] - value) * (values[j] - value)
    if kind in (ARC, EUCLIDEAN):
        for j in range(len(out)):
            out[j] = np.sqrt(out[j])


@inlined
def _set_distances(
    kind: int,
    screen: Screen,
    members: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    out[:] = 0
    for place, member in enumerate(members):
        first, end = screen.holder_starts[member], screen.holder_starts[member + 1]
        for at in range(np.uint64(first + np.searchsorted(screen.holders[first:end], start)), np.uint64(end)):
            if screen.holders[at] >= start + len(out):
                break
            out[np.uint32(screen.holders[at] - start)] += (
                np.float32(weights[place]) * screen.holder_weights[at]
            )
    size = np.float32(len(members))
    for j in range(len(out)):
        # Either way, a candidate without a size gets NaN.
        out[j] = _ONE - out[j] / (size + sizes[j] - out[j] if kind == SET else sizes[j] / sizes[j])


@inlined
def _screen(
    features: Features,
    screen: Screen,
    queries: FeatureRows,
    query: int,
    start: int,
    bounds: np.ndarray,
    sums: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill `sums` for the candidates from `start` on, with each one's bound in place of what is skipped."""
    point, member = screen.queries[query], queries.member_starts[query]
    _add_differences(screen, point, start, features.squared, bounds, sums)
    for feature in range(len(features.kinds)):
        kind, at, end = (
            features.kinds[feature],
            features.screen_starts[feature],
            features.screen_starts[feature + 1],
        )
        if kind == DIFFERENCE:
            continue
        if np.isnan(point[at]):
            distances[:] = np.nan
        elif kind in (SET, WORDS):
            members, weights = (
                queries.members[member : member + int(point[at])],
                queries.member_weights[member:],
            )
            _set_distances(kind, screen, members, weights, screen.candidates[at][start:], start, distances)
            member += len(members)
        else:
            _point_distances(kind, point[at:end], screen.candidates[at:end], start, distances)
        weight = np.float32(features.weights[feature])
        # Two false flags or empty sets are skipped in any case, and the screen cannot tell them from a gap.
        gap = np.float32(np.nan if kind in (FLAG, SET) else features.gaps[feature])
        for j in range(len(sums)):
            sums[j] += weight * _term(distances[j], features.squared, gap, bounds[j])


@inlined
def _bound(best: TopK, row: int, squared: bool) -> np.float32:
    """The largest weighted mean that can still enter a list."""
    worst = min(-best.thresholds[row], 1.0)
    # Offers come in ascending order and ties go to the smaller number, so a list full of twins is final.
    if worst == 0 and best.sizes[row] == best.entries.shape[1]:
        return -_ONE
    return np.float32(worst * abs(worst) if squared else worst)


@inlined
def _any_within(sums: np.ndarray, bounds: np.ndarray) -> bool:
    found = np.int32(0)
    for j in range(len(sums)):
        found = np.int32(found + (sums[j] <= bounds[j]))
    return bool(found)


@lean_kernel
def nearest(
    best: TopK,
    features: Features,
    screen: Screen,
    queries: FeatureRows,
    candidates: FeatureRows,
    self_rows: np.ndarray,
    mirrored: bool,
    strips: np.ndarray,
    space: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Every pair of each strip: a row of first query, query stop, first candidate and candidate stop.

    When `mirrored`, a query meets only the candidates before it, and each pair is offered to both lists.
    `space` is (4, RUN) float32 and `parts` has a float64 for each feature; both are scratch.
    """
    candidate_bounds, bounds = space[0], space[1]
    for strip in strips:
        start = strip[2]
        while start < strip[3]:
            # Short runs first, while the lists' bounds are still loose.
            run = min(max(start - strip[2], 32), RUN, strip[3] - start)
            for j in range(run):
                candidate_bounds[j] = _bound(best, start + j, features.squared) if mirrored else -_ONE
            for query in range(max(strip[0], start + 1) if mirrored else strip[0], strip[1]):
                count = min(run, query - start) if mirrored else run
                sums, bound = space[2][:count], _bound(best, query, features.squared)
                for j in range(count):
                    sums[j], bounds[j] = (
                        -screen.error,
                        bound if bound > candidate_bounds[j] else candidate_bounds[j],
                    )
                _screen(features, screen, queries, query, start, bounds, sums, space[3][:count])
                for first in range(0, count, _GLANCE):
                    glance = sums[first : first + _GLANCE]
                    for j in range(first, first + len(glance) if _any_within(glance, bounds[first:]) else 0):
                        candidate = start + j
                        if sums[j] > bounds[j] or candidate == self_rows[query]:
                            continue
                        merit = -_score(features, queries, query, candidates, candidate, parts)
                        if merit >= best.thresholds[query]:
                            offer(best, query, candidate, merit)
                        if mirrored and merit >= best.thresholds[candidate]:
                            offer(best, candidate, query, merit)
                            candidate_bounds[j] = _bound(best, candidate, features.squared)
                if mirrored and query < start + run:
                    candidate_bounds[query - start] = _bound(best, query, features.squared)
            start += run
