"""From night to night: which outliers were flagged before, and which rows a person has accepted."""

import datetime
import io
import logging
from dataclasses import dataclass, field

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
from simspark.spark.scan import Scan, Tables
from simspark.spark.table import Table
from simspark.storage.outputs import StoredOutput

log = logging.getLogger(__name__)

FLAGGED_FILE = "_model/flagged.arrow"
MOST_FOLLOWED = 250_000  # rows, since every task holds them
FLAGGED = pa.schema([("id", pa.string()), ("first_flagged", pa.date32()), ("row_hash", pa.uint64())])
_VERSION = b"2"  # the first has no row_hash, and only the rows of its own night


@dataclass(frozen=True)
class History:
    date: datetime.date
    earlier: pa.Table = field(default_factory=FLAGGED.empty_table)  # the rows flagged last time
    unchanged: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # which the input still has
    since: str | None = None  # the date of that run, if there was one
    accepted: np.ndarray | None = None  # hashes of the accepted rows
    compared: list[int] = field(default_factory=list)  # the measured columns that those hashes cover
    is_written: bool = False  # whether the output has the status columns

    def places(self, ids: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
        """Where each row is in `earlier`, or -1.

        Rows may share an id. One with other values is the same row only if an earlier one is gone.
        """
        places = np.full(len(ids), -1)
        if self.earlier.num_rows:
            known = pc.is_in(ids, self.earlier["id"]).to_numpy()
            hashes = pa.chunked_array([row_hashes(ids.filter(known), values[known])])
            changed = pc.if_else(self.unchanged, None, self.earlier["id"])
            same = pc.index_in(hashes, self.earlier["row_hash"])
            places[known] = pc.coalesce(same, pc.index_in(ids.filter(known), changed), -1).to_numpy()
        return places

    def first_flagged(self, places: np.ndarray) -> np.ndarray:
        return np.append(self.earlier["first_flagged"].to_numpy(), np.datetime64(self.date))[places]

    def accepts(self, ids: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
        if self.accepted is None:
            return np.zeros(len(ids), bool)
        return np.isin(row_hashes(ids, values[:, self.compared]), self.accepted)


def open_history(source: Table, measured: Measured, options: OutliersOptions) -> History:
    date = options.date or today()
    if (id_ := measured.id) is None:
        return History(date)
    earlier, since = _earlier(source.spark, options.previous, id_, date)
    accepted, compared = (
        (None, []) if options.accepted is None else _accepted(options.accepted, measured, id_)
    )
    earlier = (
        earlier.drop_null()
        .group_by(["id", "row_hash"], use_threads=False)
        .aggregate([("first_flagged", "min")])
    )
    earlier = earlier.rename_columns({"first_flagged_min": "first_flagged"}).select(FLAGGED.names)
    earlier = earlier.sort_by([(name, "ascending") for name in FLAGGED.names])
    is_written = options.previous is not None or accepted is not None
    return History(
        date, earlier, _unchanged(source, measured, id_, earlier), since, accepted, compared, is_written
    )


def flagged_file(flagged: pa.Table, history: History) -> bytes:
    """Tonight's flagged rows, and those that they were compared with, which a rerun needs.

    The output's own table would not do as the next night's memory: `--top` cuts it short.
    """
    both = pa.concat_tables([flagged, history.earlier])
    both = both.append_column("is_earlier", pa.array(np.arange(len(both)) >= len(flagged)))
    both = both.replace_schema_metadata({"format_version": _VERSION, "since": history.since or ""})
    feather.write_feather(both, stored := io.BytesIO(), compression="uncompressed")
    return stored.getvalue()


def _unchanged(source: Table, measured: Measured, id_: str, earlier: pa.Table) -> np.ndarray:
    def of_task(tables: Tables) -> np.ndarray:
        found = np.zeros(len(earlier), bool)
        for table in tables:
            if len(known := table.filter(pc.is_in(as_keys(table, id_), earlier["id"]))):
                hashes = row_hashes(as_keys(known, id_), measured.values(known))
                found |= np.isin(earlier["row_hash"].to_numpy(), hashes)
        return found

    parts = Scan(source, [id_, *measured.sources]).summarize(of_task) if len(earlier) else []
    return np.any([np.zeros(len(earlier), bool), *parts], axis=0)


def _earlier(
    spark: SparkSession, previous: object, id_: str, date: datetime.date
) -> tuple[pa.Table, str | None]:
    if not previous:
        return FLAGGED.empty_table(), None
    if isinstance(previous, StoredOutput) and previous.manifest["kind"] == "outliers":
        try:
            flagged, since = _stored_flags(spark, previous, id_, date)
        except (pa.ArrowException, OSError) as error:
            raise DamagedError(f"The flagged rows of {previous.path} cannot be read: {error}") from None
    elif hasattr(previous, "_flagged") and hasattr(previous, "_date"):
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


def _stored_flags(
    spark: SparkSession, previous: StoredOutput, id_: str, date: datetime.date
) -> tuple[pa.Table | None, str | None]:
    """The rows to compare with, and their date."""
    manifest = previous.manifest
    if manifest["counts"]["outliers"] > MOST_FOLLOWED:
        return None, None
    if folded(manifest["options"].get("id", "")) == folded(id_) and previous.has(FLAGGED_FILE):
        stored = pa.ipc.open_file(previous.read_bytes(FLAGGED_FILE)).read_all()
        if "row_hash" in stored.column_names:
            is_rerun = previous.is_replaced and manifest["date"] == str(date)
            since = stored.schema.metadata[b"since"].decode() or None if is_rerun else manifest["date"]
            return stored.filter(pc.equal(stored["is_earlier"], is_rerun)).select(FLAGGED.names), since
        ids, dates = stored["id"], stored["first_flagged"]
    else:  # an output of the first release, or one made with another id, has only its table and its date
        table = previous.tables(spark)[""]
        if (name := {folded(each): each for each in table.columns}.get(folded(id_))) is None:
            return None, None
        ids = as_keys(Scan(table.where("is_outlier"), [name]).collect(), name)
        dates = np.full(len(ids), np.datetime64(manifest["date"], "D"))
    return pa.table([ids, dates, np.zeros(len(ids), np.uint64)], schema=FLAGGED), manifest["date"]


def _accepted(accepted: Table, measured: Measured, id_: str) -> tuple[np.ndarray, list[int]]:
    has = set(map(folded, accepted.columns))
    own = resolve(accepted, [id_, *(name for name in measured.sources if folded(name) in has)], "--accepted")
    table = Scan(accepted, list(own.values())).collect().rename_columns(list(own))
    if absent := [name for name in measured.sources if name not in own]:
        log.info("--accepted lacks %s, so its rows stay quiet whatever they hold there.", listed(absent))
    for name in absent:
        table = table.append_column(name, pa.nulls(table.num_rows, pa.string()))
    reads = (
        [each.columns for each in features.encoders(measured.features)]
        if measured.features
        else [[name] for name in measured.columns]
    )
    compared = [at for at, names in enumerate(reads) if set(names) <= own.keys()]
    return row_hashes(as_keys(table, id_), measured.values(table)[:, compared]), compared


def row_hashes(ids: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
    # Seven digits, so that a row is still the same after a trip through CSV or a spreadsheet.
    cells = [ids, *values.astype(np.float32).T]
    return hash_rows(pa.table(cells, names=list(map(str, range(len(cells))))))
