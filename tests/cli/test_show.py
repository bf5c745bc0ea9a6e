"""`show` on outputs written by hand, each over several row groups."""

import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark


@pytest.fixture
def show(tmp_path):
    def show(kind, tables, *arguments, **options):
        manifest = {"format_version": 1, "written_by": "simspark", "kind": kind, "options": options}
        (tmp_path / "_manifest.json").write_text(
            json.dumps({**manifest, "tables": {name: {} for name in tables}})
        )
        for name, columns in tables.items():
            (tmp_path / name).mkdir(exist_ok=True)
            pq.write_table(pa.table(columns), tmp_path / name / "part-0.parquet", row_group_size=2)
        result = CliRunner().invoke(simspark, ["show", str(tmp_path), *arguments], catch_exceptions=False)
        lines = [" ".join(line.split()) for line in result.stdout.splitlines() if "─" not in line]
        return lines if result.exit_code == 0 else (result.exit_code, result.stderr)

    return show


LISTS = {"": {"id": ["007", "7", "007", "a.c"], "neighbor": ["a.c", "007", "7", "7"], "rank": [2, 1, 1, 1]}}


def test_neighbours_by_id_as_typed(show):
    assert show("neighbors", LISTS, "007") == ["Neighbours of 007", "rank neighbor", "1 7", "2 a.c"]
    status, message = show("neighbors", LISTS, "abc")
    assert status == 2 and "'abc' has no neighbours" in message


def test_neighbours_by_part_of_a_title_which_stays_text(show, tmp_path):
    titles = {"id": ["7", "007", "a.c"], "title": ["Toy Story 2", "Toy Story", "[bold]\x1b[2J[/x]"]}
    pyarrow.feather.write_feather(pa.table(titles), tmp_path / "_titles.arrow")
    assert show("neighbors", LISTS, "toy st") == [
        "Neighbours of Toy Story (007)",
        "rank neighbor title",
        "1 7 Toy Story 2",
        "2 a.c [bold] [2J[/x]",
    ]


def test_the_oddest_rows_come_with_reasons(show):
    reason = {"column": "bedrooms", "share": 0.9, "value": 33.0, "expected": 3.0412}
    rows = {
        "House": [1, 2, 3, 4, 5],
        "distance": [1.0, None, 2.0, 0.5, 40.0],
        "p_value": [0.5] * 5,
        "is_outlier": [False, None, False, False, True],
        "reasons": [[], None, [], [], [reason]],
    }
    worst = "5 40 0.5 True bedrooms 33, expected about 3"
    assert show("outliers", {"": rows}, "--rows", "2", id="house")[2:] == [worst, "3 2 0.5 False"]
    assert show("outliers", {"": rows}, "5", id="house")[1:] == [worst]
    assert show("outliers", {"": rows}, "5")[0] == 2


def test_a_column_of_stats_with_its_strongest_correlations(show):
    tables = {
        "columns": {"column": ["a", "b"], "mean": [1.5, 2.0]},
        "covariance": {"column_a": ["a"] * 3, "column_b": ["a", "b", "c"], "correlation": [1, 0.1, -0.9]},
    }
    lines = show("stats", tables, "a")
    assert "mean 1.5" in lines and lines[-2:] == ["a c -0.9", "a b 0.1"]
    assert show("stats", tables, "A") == lines


def test_damage_is_named(show, tmp_path):
    (tmp_path / "part-1.parquet").write_bytes(b"PAR1 and no more")
    status, message = show("neighbors", LISTS, "007")
    assert status == 2 and "part-1.parquet is cut off" in message


def test_other_outputs_are_found_by_their_first_column(show):
    table = {"": {"id": [1, 2], "embedding": [[0.5] * 9, [0.25, 1.0]]}}
    assert show("embed", table, "2") == ["id embedding", "2 0.25, 1"]
    assert show("embed", table)[1].endswith("0.5, ...")
