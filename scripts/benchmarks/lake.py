"""A whole job on the S3 server of scripts/lake, which shares this machine's cores with Spark."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import OURS, Bench, case
from benchmarks.sparse import LONG
from benchmarks.workloads import rating_log
from simspark.storage.fs.locations import locate
from tests.deployment.processes import lake_servers


@case("lake-m20", by_default=False)
def lake_m20(bench: Bench) -> None:
    """The whole cosine job from S3 to S3, against the same job with Spark's reader on the disk."""
    source = rating_log(bench, "m20")

    def job(input: Path | str, output: Path | str, **keys: str) -> Path | str:
        bench.job(kind="neighbors", input=input, output=output, **LONG, **keys)
        return output

    def agree(*outputs: Path | str) -> None:
        ours, theirs = (bench.spark.read.parquet(str(output)) for output in outputs)
        assert ours.count() == theirs.count() and ours.exceptAll(theirs).isEmpty()

    with tempfile.TemporaryDirectory() as folder, lake_servers(Path(folder)) as variables:
        os.environ.update(variables)
        locate(None, "s3a://lake/m20.parquet").write_bytes(source.read_bytes())
        contenders = {
            OURS: partial(job, "s3a://lake/m20.parquet", "s3a://lake/neighbors"),
            "Spark's reader on the disk": partial(job, source, Path(folder, "neighbors"), reader="spark"),
        }
        bench.compare("The whole cosine job from S3 to S3, m20", contenders, agree)
