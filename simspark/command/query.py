"""`--sql`: the rows of one query, in place of the input's."""

import re
from dataclasses import replace

from pyspark.errors import AnalysisException, ParseException

from simspark.errors import InputError
from simspark.options.base import Wanted
from simspark.spark.table import Table

_RUNS_A_PROGRAM = re.compile(r"\b((try_)?reflect|java_method)`?\s*\(|\busing\s*r?['\"]", re.I)


def wanted_by(sql: str, wanted: Wanted) -> Wanted:
    """What to read of a text file for the query. The job's ids, if the file has them, stay text."""
    has_star = re.search(r"(\bselect|\bdistinct|[,.])\s*\*", sql, re.I)
    return Wanted(text=wanted.text, ids=wanted.ids, infer_others=bool(has_star), query=sql)


def queried(table: Table, sql: str) -> Table:
    if _RUNS_A_PROGRAM.search(sql):
        raise InputError("--sql calls Java or a script, which could change something. Use plain SQL.")
    query = re.sub(r";\s*(--[^\n']*\s*)*$", "", sql).replace("{", "{{").replace("}", "}}")
    try:
        # Spark runs a statement as soon as it is given one. In this place, its grammar allows only a query.
        df = table.spark.sql(
            f"WITH input AS (SELECT * FROM {{rows}}) SELECT * FROM (\n{query}\n)", rows=table.df
        )
        rows = Table.through_spark(df)
    except ParseException as error:
        raise InputError(
            "--sql takes one query, such as SELECT ... FROM input, and no statement that changes something. "
            f"{_reason(error)}"
        ) from None
    except AnalysisException as error:
        raise InputError(f"--sql is not a valid query on the table `input`: {_reason(error)}") from None
    return replace(rows, files=table.files, is_filtered=True)


def _reason(error: Exception) -> str:
    """Without the line number, which is not that of the user's text."""
    return re.sub(r"[(;] ?line \d+,? pos \d+.*", "", str(error).strip().splitlines()[0]).strip()
