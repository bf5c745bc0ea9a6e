from pathlib import Path

import pandas as pd
import pytest

import simspark


def test_a_job_reads_the_query_of_its_filtered_input(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["1.10,1.50,2", "1.10,2.50,1", "1.1,4,1", "3,9,9", "4,2,1"]
    Path("in.csv").write_text("basket,price,units,day\n" + "".join(f"{line},2025-01-31\n" for line in lines))
    sql = """WITH lines AS (SELECT basket, day, price * units AS paid, '{braces}' AS text FROM input)
        SELECT basket, sum(paid) AS total, max(day) AS last_day FROM lines
        WHERE day = '{date}' GROUP BY 1; -- end"""
    job = {"kind": "neighbors", "input": "in.csv", "output": "out", "where": "units < 9", "sql": sql}
    job |= {"id": "basket", "columns": ["total"], "measure": "euclidean", "k": 1}
    output = simspark.run(job | {"time": "last_day", "max_age": "1d"}, date="2025-01-31")
    found = {row.id: (row.neighbor, row.score) for row in output.table.collect()}
    assert found == {"1.10": ("1.1", 1.5), "1.1": ("1.10", 1.5), "4": ("1.1", 2)}


def test_only_a_query_is_run(spark, tmp_path):
    spark.range(3).write.saveAsTable("precious")
    frame, target = pd.DataFrame({"x": [1.0, 2.0]}), tmp_path / "written"
    for sql in (
        "DROP TABLE precious",
        "INSERT INTO precious SELECT 1",
        "WITH t AS (SELECT 1) INSERT OVERWRITE precious SELECT * FROM t",
        "FROM input INSERT INTO precious SELECT 1",
        f"INSERT OVERWRITE DIRECTORY '{target}' USING parquet SELECT * FROM input",
        "SELECT * FROM input; DROP TABLE precious",
        "SELECT 1) INSERT INTO precious (SELECT 1",
        "SET spark.sql.shuffle.partitions = 7",
        "CACHE TABLE precious",
        "SELECT reflect('java.lang.Math', 'random') FROM input",
        "SELECT TRANSFORM(x) USING 'cat' FROM input",
    ):
        with pytest.raises(simspark.InputError, match="change"):
            simspark.stats(frame, sql=sql)
    assert spark.table("precious").count() == 3 and not target.exists()
    with pytest.raises(simspark.InputError, match=r"not a valid query.*`y`"):
        simspark.stats(frame, sql="SELECT y FROM input")
    spark.sql("DROP TABLE precious")
    assert not spark.catalog.tableExists("input")
