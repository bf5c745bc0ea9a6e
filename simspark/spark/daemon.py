"""For `spark.python.daemon.module`: PySpark's daemon, whose workers are forked with their imports done."""

import gc
import sys
from importlib import import_module
from pathlib import Path


def _is_zipped_twin(entry: str) -> bool:
    """pip's PySpark holds a zip of itself, which has no bytecode and so is compiled at each start."""
    return entry.endswith("python/lib/pyspark.zip") and (Path(entry).parents[2] / "worker.py").exists()


if __name__ == "__main__":
    sys.path.sort(key=_is_zipped_twin)
    for name in ("pyspark.worker", "simspark.engine.long"):
        import_module(name)
    import_module("simspark.kernels.compiling").wake()
    # PySpark collects garbage after every task, and would search all these modules each time.
    gc.freeze()
    import_module("pyspark.daemon").manager()
