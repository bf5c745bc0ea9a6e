"""The options that say where and how an output is written."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from simspark.options.base import Options


class WriteOptions(Options):
    topic = "Output"

    output: str = Field(min_length=1, description="A folder, or table:NAME.")
    artifacts: str | None = Field(
        None, description="With a table:NAME output: the folder for the manifest, model and report."
    )
    output_format: Literal["parquet", "delta", "csv", "jsonl"] = Field(
        "parquet", description="The format of the rows in OUTPUT. A Delta table gets one commit for each run."
    )

    @property
    def side_folder(self) -> str | None:
        """Where the manifest, model and report are kept."""
        return self.artifacts if self.output.startswith("table:") else self.output

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.artifacts and not self.output.startswith("table:"):
            yield "--artifacts applies only to a table:NAME output; a folder holds its own side files."
        if self.given("output_format") and self.output.startswith("table:"):
            yield "--output-format applies only to a folder. A table takes its catalog's format."
        if "{previous}" in self.output + (self.artifacts or ""):
            yield "{previous} in the output would overwrite an earlier night. Use {date}."
