"""Object stores and Delta: new files are written beside the old ones, and the manifest says which count.

OUTPUT/_unfinished       the token of the run at work; a later run takes over by writing its own
OUTPUT/_run-TOKEN/       that run's side files, copied to their usual names once it has committed
OUTPUT/_manifest.json    replaced in one step, which is the commit
"""

from contextlib import ExitStack, suppress

from pyspark.sql import DataFrame

from simspark.spark.columns import column
from simspark.spark.writing import OutputTable, as_frame
from simspark.storage import delta
from simspark.storage.fs.locations import Listed, Location, in_parallel
from simspark.storage.outputs import MANIFEST, TABLE_NAMES, UNFINISHED, Manifest, StoredOutput
from simspark.storage.write import sink
from simspark.storage.write.ownership import SIDE_FILES, SUCCESS, check_replaceable, contents, held_folder
from simspark.storage.write.sink import Files, FolderSink, Written


class ObjectStoreSink(FolderSink):
    def __init__(self, output: Location, format: str = "parquet") -> None:
        super().__init__(output, format)
        self._side_folder = output / f"_run-{self.token}"
        self._names: list[str] = []
        self._in_flight = False  # whether a task or a request may still change the folder

    def write(self, name: str, table: OutputTable) -> Written:
        self._names.append(name)
        self._in_flight = True
        self.written[name] = self._write_rows(self.output / name, as_frame(table))
        self._in_flight = False
        return self.written[name]

    def _write_rows(self, folder: Location, df: DataFrame) -> Written:
        (folder / SUCCESS).remove()
        earlier = {file.location.path for file in folder.walk()}
        # Spark does not say which files it wrote, so the token goes into the schema in their footers.
        first, *others = df.schema
        marked = column(first.name).alias(first.name, metadata=first.metadata | {"simspark.run": self.token})
        options = {
            "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
            # Or two runs would work in one temporary folder, and the first to end would delete it.
            "mapreduce.job.application.attempt.id": str(int(self.token[:7], 16)),
            "mapreduce.fileoutputcommitter.cleanup.skipped": "true",
        }
        rows = sink.save_parquet(df.select(marked, *(column(each.name) for each in others)), folder, options)
        own = self._own_files(folder, earlier)
        sink.check_count(rows, sum(own.values()) if own else None, folder)
        paths = [file.location.pattern for file in own]
        return Written(df.sparkSession.read.schema(df.schema).parquet(*paths), rows, own)

    def _own_files(self, folder: Location, others: set[str]) -> dict[Listed, int]:
        def rows(file: Listed) -> int | None:
            with suppress(FileNotFoundError):
                footer = sink.footer(file)
                return footer.num_rows if self.token in str(footer.metadata) else None
            return None

        files = [file for file in folder.walk() if file.location.path not in others]
        counts = zip(files, in_parallel(rows, files, folder), strict=True)
        return {file: count for file, count in counts if count is not None}

    def commit(self, files: Files, manifest: Manifest) -> StoredOutput:
        for name, content in files.items():
            (self._side_folder / name).write_bytes(content)
        whole = self._encoded({**manifest, "side_folder": self._side_folder.name}, files, self.output)
        self.check_claim()
        held_folder(self.output).remove()
        self._in_flight = True
        self._commit_rows()
        self.check_claim()
        (self.output / MANIFEST).write_bytes(whole)
        self._in_flight = False
        return StoredOutput(self.output)

    def _commit_rows(self) -> None:
        """For a format that has a log of its own."""

    def hold(self, files: Files, manifest: Manifest) -> StoredOutput:
        self.check_claim()
        (held := held_folder(self.output)).remove()
        for name, each in self.written.items():
            (held / name / SUCCESS).write_bytes(b"")
            moves = [(file.location, held / name / file.location.name) for file in each.files]
            in_parallel(lambda move: move[0].rename(move[1]), moves, held)
        self._write_side_files(held, files, manifest)
        held.take_permissions(self.output)
        return StoredOutput(held)

    def _claim(self, stack: ExitStack) -> None:
        check_replaceable(self.output, delta=self.format == "delta")
        (self.output / UNFINISHED).write_bytes(self.token.encode())
        stack.callback(self._clear_up)
        stored = StoredOutput(self.output)
        if (manifest := stored.whole_manifest) and "side_files" not in manifest and not stored.damage():
            # A manifest of release 0.1.0 names no files, and so could not tell its own from tonight's.
            for name, table in manifest["tables"].items():
                table["files"] = {file.location.name: file.size for file in (self.output / name).walk()}
            side = [file for name in SIDE_FILES for file in (self.output / name).walk()]
            sizes = {file.location.below(self.output): file.size for file in side}
            self.check_claim()
            (self.output / MANIFEST).write_bytes(sink.encoded({**manifest, "side_files": sizes}))

    def _has_claim(self) -> bool:
        with suppress(FileNotFoundError):
            return (self.output / UNFINISHED).read_bytes() == self.token.encode()
        return False

    def _clear(self) -> None:
        # Listed before the claim is checked, so that none of it can be a later run's.
        ours, _ = contents(self.output, self._names)
        has_claim, stored = self._has_claim(), StoredOutput(self.output)
        manifest = stored.whole_manifest or {}
        tables, side_files = manifest.get("tables", {}), manifest.get("side_files", ())
        names = [
            MANIFEST,
            UNFINISHED,
            manifest.get("side_folder", ""),
            *(at.split("/")[0] for at in side_files),
        ]
        kept = {(self.output / name).path for name in [*names, *tables]}
        kept |= {
            (self.output / name / at).path
            for name in tables
            for at in [SUCCESS, *tables[name].get("files", ())]
        }
        if has_claim and self._in_flight:
            return
        if not has_claim or (stored.exists and "side_files" not in manifest):
            self._remove([self._side_folder], kept)
            self._remove_own_rows(kept)
            return
        self._remove(ours, kept)
        for name in side_files if "side_folder" in manifest else ():
            (self.output / name).write_bytes(stored.read_bytes(name))
        for name in tables:
            if "catalog" not in tables[name] and self.format != "delta":
                (self.output / name / SUCCESS).write_bytes(b"")
        # Without a manifest, only this file tells that a Delta log here is ours.
        if (manifest or not self.output.walk()) and self._has_claim():
            (self.output / UNFINISHED).remove()

    def _remove(self, ours: list[Location], kept: set[str]) -> None:
        gone = {at for at in ours if at.path not in kept}
        # S3A would put a removed folder back, as an empty one, on removing a file of it.
        in_parallel(lambda at: at.remove(), [at for at in gone if at.ancestors[0] not in gone], self.output)

    def _remove_own_rows(self, kept: set[str]) -> None:
        for name in self._names:
            self._remove([file.location for file in self._own_files(self.output / name, kept)], kept)


class DeltaSink(ObjectStoreSink):
    """Each table is also committed to its Delta log, and the rows of earlier commits are left for VACUUM."""

    def _write_rows(self, folder: Location, df: DataFrame) -> Written:
        # Leads the next run to these rows, if this one dies.
        (self._side_folder / "_started").write_bytes(b"")
        return sink.write_folder(df, folder / f"run-{self.token}")

    def _commit_rows(self) -> None:
        for name, each in self.written.items():
            delta.overwrite(self.output / name, each.table.schema, each.files, self.token)
        for name in {*TABLE_NAMES} - {*self.written}:
            if (self.output / name / delta.LOG).exists():  # or its last rows would pass for tonight's
                delta.overwrite(self.output / name, delta.snapshot(self.output / name).schema, {}, self.token)

    def _claim(self, stack: ExitStack) -> None:
        super()._claim(stack)
        delta.check_reachable(self.output)

    def _remove(self, ours: list[Location], kept: set[str]) -> None:
        runs = [at for at in ours if at.name.startswith("_run-") and at.path not in kept]
        for run in runs:
            for root in (self.output / name for name in {"", *TABLE_NAMES, *self._names}):
                rows = root / run.name.removeprefix("_")
                if rows.exists() and not delta.has_commit(root, run.name.removeprefix("_run-")):
                    rows.remove()
        super()._remove([at for at in ours if at in runs or at.name in SIDE_FILES], kept)

    def _remove_own_rows(self, kept: set[str]) -> None:
        """They went with the side folder."""
