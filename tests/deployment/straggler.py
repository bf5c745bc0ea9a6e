"""straggler.py MASTER FOLDER: a tiled search whose first scoring task waits until a copy of it has begun."""

import sys
import time
from pathlib import Path
from unittest.mock import patch

from pyspark import TaskContext
from pyspark.sql import SparkSession

import simspark
from simspark.search.ratings.scorer import RatingsScorer

if __name__ == "__main__":
    master, folder = sys.argv[1], Path(sys.argv[2])

    class Straggling(RatingsScorer):
        def top_k(self, tile):
            if (task := TaskContext.get()).partitionId() == 0:
                (folder / f"attempt-{task.attemptNumber()}").touch()
                while len(list(folder.glob("attempt-*"))) < 2:
                    time.sleep(0.01)
            return super().top_k(tile)

    settings = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.multiplier": "1",
        "spark.speculation.efficiency.enabled": "false",
        "spark.executorEnv.PYTHONPATH": str(Path(simspark.__file__).parents[1]),
        "spark.executorEnv.HOME": str(Path.home()),  # for the compiled kernels
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    ratings = spark.read.parquet(str(folder / "ratings.parquet"))
    with patch("simspark.search.ratings.planning.RatingsScorer", Straggling):
        table = simspark.neighbors(
            ratings, id="item", over="user", value="value", measure="cosine", k=4, block_items=7
        )
    table.toPandas().assign(counted=table.counts["pairs"]).to_parquet(folder / "table.parquet")
