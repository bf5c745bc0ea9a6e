"""The rows listed, read, left out and written must add up before anything is published."""

from collections.abc import Mapping

from simspark.commands.product import Result


def check_rows(result: Result, written: Mapping[str, int]) -> None:
    """`written` has the rows of each table, as counted in its files."""
    for name, expected in result._product.rows.items():
        if written[name] != expected:
            raise RuntimeError(
                f"{expected:,} rows were computed and {written[name]:,} were written, so nothing is "
                "published. Did the input change during the job?"
            )
