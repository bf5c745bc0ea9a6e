"""The options that say how to read a job's files."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from simspark.options.base import Names, Options, flag

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("it should be an encoding such as utf-8, latin-1, cp1252 or utf-16") from None
    return codecs.lookup(name).name


Separator = Annotated[str, Field(min_length=1), AfterValidator(lambda text: _SEPARATOR_NAMES.get(text, text))]


class TextOptions(Options):
    """How to read delimited text."""

    topic = "Reading files"

    separator: Separator | None = Field(
        None, description="Text: what stands between cells, such as ';', '::' or 'tab'. Default: detected."
    )
    names: Names | None = None  # of one table; a job's option has those of all its tables
    skip_rows: int | None = Field(
        None, ge=0, description="Text: lines above the header. Default: the header is found by its names."
    )
    encoding: Annotated[str, AfterValidator(_known_encoding)] = Field(
        "utf-8", description="Text: the character encoding."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="Text: the decimal mark, for numbers such as 1,500 that read both ways."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(
        None, description="Text: day or month first, for dates such as 01/02/2024 that read both ways."
    )

    @property
    def names_flag(self) -> str:
        return "--names"

    def advice(self, for_input: str) -> str:
        """A sentence that recommends --separator or --skip-rows, which only INPUT has."""
        return for_input


class ReadOptions(TextOptions):
    topic = "Reading files"

    format: Literal["parquet", "orc", "csv", "json", "delta", "iceberg", "hudi"] | None = Field(
        None, description="The input's format. Default: detected."
    )
    reader: Literal["auto", "spark"] = Field(
        "auto", description="Who opens the files: the Python tasks where they can, or always Spark."
    )


class SideTableOptions(ReadOptions):
    """Of a second table, such as --items."""

    option: str

    @property
    def names_flag(self) -> str:
        return f"--names {flag(self.option)[2:]}=A,B,C"

    def advice(self, for_input: str) -> str:
        return f"{flag(self.option)} is surest as comma-separated text under one header line."
