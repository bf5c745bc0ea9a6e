"""A spreadsheet's last row often sums the others, and is no row of the table."""

import re
from collections import Counter
from collections.abc import Iterator
from math import isclose

import pyarrow as pa

from simspark.storage.read.text.parsing import Part, trimmed
from simspark.storage.read.text.profile import Profile

_LABEL = re.compile(r"(?i)\W*((grand |sub-?)?total\w*|sum|summe|gesamt\w*)\W*")


def rows_of_totals(profile: Profile, decimal: str | None) -> Iterator[tuple[Part, dict[str, str], str]]:
    """Each such row with its file, and a column that it sums."""
    rows: Counter[str] = Counter()
    for part, _ in profile.parts:
        rows[part.path] += part.rows
    lasts = {part.path: (part, last) for part, last in profile.parts if rows[part.path] > 2}
    summed: dict[str, list[str]] = {}
    for name, traits in profile.columns.items():
        # Among zeros, a cell is the sum of the others as soon as one other is like it.
        paths = [
            path for path in traits.sums if path in lasts and traits.rows["zero"] <= traits.rows["cell"] / 2
        ]
        cells = trimmed(pa.array([lasts[path][1][name] for path in paths], pa.string()))
        for path, value in zip(paths, traits.numbers(cells, decimal).to_pylist(), strict=True):
            # A spreadsheet saves its cells rounded as it shows them.
            if value and isclose(traits.sums[path], 2 * value, abs_tol=min(0.5, 1e-4 * abs(value))):
                summed.setdefault(path, []).append(name)
    for path, names in summed.items():
        part, last = lasts[path]
        others = [cell for name, cell in last.items() if name not in names and cell.strip()]
        # Among a few small numbers, one may be the sum of the others by chance.
        is_no_chance = rows[path] > (5 if len(names) > 1 or not others else 20) and len(others) <= len(names)
        if is_no_chance or any(map(_LABEL.fullmatch, others)):
            yield part, last, names[0]
