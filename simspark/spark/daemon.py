"""For `spark.python.daemon.module`: PySpark's daemon, whose workers are forked with their imports done."""

import gc
import sys
from importlib import import_module
from pathlib import Path


def _is_zipped_twin(entry: str) -> bool:
    """pip's PySpark holds a zip of itself, which has no bytecode and so is compiled at each start."""
    return entry.endswith("python/lib/pyspark.zip") and (Path(entry).parents[2] / "worker.py").exists()


def preload() -> None:
    """The seconds of importing that nearly every job needs."""
    import_module("simspark.search.ratings.planning")
    import_module("simspark.numerics.compiling").wake()


if __name__ == "__main__":
    sys.path.sort(key=_is_zipped_twin)
    import_module("pyspark.worker")
    preload()
    # PySpark collects garbage after every task, and would search all these modules each time.
    gc.freeze()
    import_module("pyspark.daemon").manager()
