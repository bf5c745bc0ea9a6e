import csv
import datetime
import json

import pytest

from simspark.errors import InputError
from simspark.storage.outputs import open_output
from simspark.storage.write.opening import open_sink
from simspark.storage.write.options import WriteOptions

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\t=1", "\r=1", "  =1", "\uff1d1", "-1\n"]
PLAIN = ["-5", "+1.5", "a=b", 'say "hi", \\', " two\nlines ", "a\rb", "\u7ea2", "007"]
TIME = datetime.datetime(2024, 1, 31, 1, 2, 3, 456789, datetime.UTC)


@pytest.fixture(scope="module")
def table(spark):
    rows = [(text, -1.5, [(text, None)], TIME, b"\x01") for text in [*FORMULAS, *PLAIN, None]]
    schema = "`=a.b` string, n double, list array<struct<id: string, score: int>>, time timestamp, key binary"
    return spark.createDataFrame(rows, schema).coalesce(1)


def published(table, folder, format):
    destination = WriteOptions(output=str(folder), output_format=format)
    with open_sink(table.sparkSession, destination, "stats", []).stage() as sink:
        sink.write("columns", table)
        sink.commit({}, {"kind": "stats"})
    assert open_output(None, folder).tables(table.sparkSession)["columns"].collect() == table.collect()
    return (folder / "columns" / f"part-00000.{format}").open(encoding="utf-8", newline="")


def test_in_csv_what_a_spreadsheet_would_run_stays_text(table, tmp_path):
    with published(table, tmp_path / "out", "csv") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=a.b", "n", "list", "time", "key"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in FORMULAS), *PLAIN, ""]
    _, number, nested, time, key = rows[0]
    assert (number, nested, key) == ("-1.5", '[{"id":"=1+1","score":null}]', "01")
    assert datetime.datetime.fromisoformat(time) == TIME


def test_json_lines_keep_text_and_nulls(table, tmp_path):
    with published(table, tmp_path / "out", "jsonl") as file:
        rows = [json.loads(line) for line in file]
    assert [row["=a.b"] for row in rows] == [*FORMULAS, *PLAIN, None]
    assert rows[0]["list"] == [{"id": "=1+1", "score": None}]


def test_a_new_output_named_like_a_text_file_needs_its_format(spark, tmp_path):
    def sink(name, **options):
        return open_sink(spark, WriteOptions(output=f"{tmp_path}/{name}", **options), "stats", [])

    for name in ("x.csv", "x.JSON/"):
        with pytest.raises(InputError, match="--output-format csv"):
            sink(name)
    with sink("x.csv", output_format="parquet").stage() as first:
        first.commit({}, {"kind": "stats"})
    assert sink("x.csv").format == sink("csv").format == "parquet"
