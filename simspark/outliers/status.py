"""From night to night: which outliers were flagged before, and which rows a person has accepted."""

import datetime
import io
import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather
from pyspark.sql import SparkSession

from simspark.errors import DamagedError, InputError
from simspark.names import folded, listed
from simspark.numerics.hashing import hash_rows
from simspark.options.units import today
from simspark.outliers import features
from simspark.outliers.measured import Measured, as_keys
from simspark.outliers.options import OutliersOptions
from simspark.spark.columns import resolve
from simspark.spark.scan import Scan
from simspark.spark.table import Table
from simspark.storage.outputs import StoredOutput

log = logging.getLogger(__name__)

FLAGGED_FILE = "_model/flagged.arrow"
MOST_FOLLOWED = 250_000  # rows, since every task holds them
FLAGGED = pa.schema([("id", pa.string()), ("first_flagged", pa.date32())])


@dataclass(frozen=True)
class History:
    date: datetime.date
    earlier: pa.Table = field(default_factory=FLAGGED.empty_table)  # a row for each id flagged last time
    since: str | None = None  # the date of that run, if there was one
    accepted: np.ndarray | None = None  # hashes of the accepted rows
    compared: list[int] = field(default_factory=list)  # the measured columns that those hashes cover
    is_written: bool = False  # whether the output has the status columns

    def places(self, ids: pa.ChunkedArray) -> np.ndarray:
        """Where each id is in `earlier`, or -1."""
        if not self.earlier.num_rows:
            return np.full(len(ids), -1)
        return pc.index_in(ids, self.earlier["id"].combine_chunks()).fill_null(-1).to_numpy()

    def first_flagged(self, places: np.ndarray) -> np.ndarray:
        return np.append(self.earlier["first_flagged"].to_numpy(), np.datetime64(self.date))[places]

    def accepts(self, ids: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
        if self.accepted is None:
            return np.zeros(len(ids), bool)
        return np.isin(_hashes(ids, values[:, self.compared]), self.accepted)


def open_history(spark: SparkSession, measured: Measured, options: OutliersOptions) -> History:
    date = options.date or today()
    if measured.id is None:
        return History(date)
    earlier, since = _earlier(spark, options.previous, measured.id)
    accepted, compared = (
        (None, []) if options.accepted is None else _accepted(options.accepted, measured, measured.id)
    )
    # Of rows that share an id, the first to be flagged counts.
    earlier = earlier.drop_null().group_by("id", use_threads=False).aggregate([("first_flagged", "min")])
    is_written = options.previous is not None or accepted is not None
    return History(date, earlier.rename_columns(FLAGGED.names), since, accepted, compared, is_written)


def flagged_file(flagged: pa.Table) -> bytes:
    """The output's own table would not do as the next night's memory: `--top` cuts it short."""
    feather.write_feather(flagged, stored := io.BytesIO(), compression="uncompressed")
    return stored.getvalue()


def _earlier(spark: SparkSession, previous: Any, id_: str) -> tuple[pa.Table, str | None]:
    if not previous:
        return FLAGGED.empty_table(), None
    if isinstance(previous, StoredOutput) and previous.manifest["kind"] == "outliers":
        try:
            since, flagged = previous.manifest["date"], _stored_flags(spark, previous, id_)
        except (pa.ArrowException, OSError) as error:
            raise DamagedError(f"The flagged rows of {previous.path} cannot be read: {error}") from None
    elif hasattr(previous, "_flagged"):
        since, flagged = str(previous._date), previous._flagged
    else:
        raise InputError("--previous is not the output or the result of an outliers job. Name one that is.")
    if flagged is None:
        log.warning(
            "Every outlier counts as new, because the previous output has no column %r "
            "or flagged more than %s rows.",
            *(id_, f"{MOST_FOLLOWED:,}"),
        )
        return FLAGGED.empty_table(), None
    return flagged, since


def _stored_flags(spark: SparkSession, previous: StoredOutput, id_: str) -> pa.Table | None:
    manifest = previous.manifest
    if manifest["counts"]["outliers"] > MOST_FOLLOWED:
        return None
    if folded(manifest["options"].get("id", "")) == folded(id_) and previous.has(FLAGGED_FILE):
        return pa.ipc.open_file(previous.read_bytes(FLAGGED_FILE)).read_all()
    # An output of the first release, or one made with another id, has only its table and its date.
    table = previous.tables(spark)[""]
    if (name := {folded(each): each for each in table.columns}.get(folded(id_))) is None:
        return None
    ids = as_keys(Scan(table.where("is_outlier"), [name]).collect(), name)
    return pa.table([ids, np.full(len(ids), np.datetime64(manifest["date"], "D"))], schema=FLAGGED)


def _accepted(accepted: Table, measured: Measured, id_: str) -> tuple[np.ndarray, list[int]]:
    has = set(map(folded, accepted.columns))
    own = resolve(accepted, [id_, *(name for name in measured.sources if folded(name) in has)], "--accepted")
    table = Scan(accepted, list(own.values())).collect().rename_columns(list(own))
    if absent := [name for name in measured.sources if name not in own]:
        log.warning("--accepted lacks %s, so its rows stay quiet whatever they hold there.", listed(absent))
    for name in absent:
        table = table.append_column(name, pa.nulls(table.num_rows, pa.string()))
    reads = (
        [each.columns for each in features.encoders(measured.features)]
        if measured.features
        else [[name] for name in measured.columns]
    )
    compared = [at for at, names in enumerate(reads) if set(names) <= own.keys()]
    return _hashes(as_keys(table, id_), measured.values(table)[:, compared]), compared


def _hashes(ids: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
    # Seven digits, so that a row is still the same after a trip through CSV or a spreadsheet.
    cells = [ids, *values.astype(np.float32).T]
    return hash_rows(pa.table(cells, names=list(map(str, range(len(cells))))))
