"""Timing contenders in turn, watching their memory, and printing how they compare."""

import gc
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from pyspark.sql import SparkSession

from simspark.jobs.execute import Published, run_job
from simspark.jobs.parsing import parse_job
from simspark.spark.session import start_session

OURS = "simspark"
TABLE = "table.md"
CORES = len(psutil.Process().cpu_affinity()) if hasattr(psutil.Process, "cpu_affinity") else os.cpu_count()


CASES: dict[str, Callable[["Bench"], None]] = {}


def case(name: str) -> Callable[[Callable[["Bench"], None]], Any]:
    """Register a function. The first line of its docstring is its help."""
    return lambda run: CASES.setdefault(name, run)


@dataclass
class Measured:
    times: list[float] = field(default_factory=list)
    peaks: dict[str, int] = field(default_factory=dict)  # resident bytes: "driver", "JVM", largest "worker"
    answer: Any = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    def __str__(self) -> str:
        memory = ", ".join(f"{role} {size / 2**30:.2f}" for role, size in self.peaks.items())
        spread = f"{min(self.times):.2f}-{max(self.times):.2f}" if len(self.times) > 1 else "one run"
        return f"{self.seconds:8.2f} s ({spread}); peak GiB: {memory}"


@dataclass
class Bench:
    folder: Path  # for generated inputs, which are kept, and for outputs
    repeats: int
    small: bool  # a quick trial of the cases themselves, whose figures mean nothing
    arguments: Mapping[str, str]  # from --set NAME=VALUE, such as the path of a data set
    settings: Mapping[str, str] = field(default_factory=dict)  # of Spark; a case may set them before `spark`

    @property
    def spark(self) -> SparkSession:
        """The session of a local run. Each case has a process of its own."""
        return SparkSession.getActiveSession() or start_session(self.settings)

    def job(self, **keys: Any) -> Published:
        return run_job(
            self.spark,
            parse_job({key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}),
        )

    def measure(self, run: Callable[[], Any], into: Measured | None = None) -> Measured:
        """Time one more run."""
        measured = into or Measured()
        measured.answer = None
        gc.collect()
        with _peak_memory(measured.peaks):
            started = time.perf_counter()
            measured.answer = run()
            measured.times.append(time.perf_counter() - started)
        return measured

    def compare(
        self,
        title: str,
        contenders: Mapping[str, Callable[[], Any]],
        agree: Callable[[Any, Any], None] | None,
    ) -> dict[str, Measured]:
        """Run OURS, which comes first, and the others in turn, after a warm-up of ours.

        The second is the baseline. Only these two are repeated, and `agree(ours, baseline)` raises if their
        answers differ.
        """
        print(f"\n{title}", flush=True)
        contenders[OURS]()
        results = {name: Measured() for name in contenders}
        for turn in range(self.repeats):
            for name in list(contenders)[: 2 if turn else None]:
                self.measure(contenders[name], results[name])
        ours, baseline, *_ = results.values()
        if agree:
            agree(ours.answer, baseline.answer)
            print("  The answers agree.")
        for name, result in results.items():
            self.record(title if name == OURS else f"... {name}", result, baseline)
        return results

    def record(self, work: str, result: Measured, baseline: Measured | None = None) -> None:
        """Print a result, and add it to the table of docs/performance.md."""
        print(f"  {work:<44}{result}", flush=True)
        speed = f"{baseline.seconds / result.seconds:.1f}x" if baseline else ""
        with (self.folder / TABLE).open("a") as table:
            table.write(f"| {work} | {result.seconds:.1f} | {speed} |\n")


@contextmanager
def _peak_memory(peaks: dict[str, int]) -> Iterator[None]:
    """From Linux's high-water marks, which miss no spike. Polling only finds workers before they exit."""
    done, me = threading.Event(), psutil.Process()

    def look() -> None:
        for process in [me, *me.children(recursive=True)]:
            with suppress(psutil.Error, OSError, IndexError):
                role = "driver" if process == me else "JVM" if process.name() == "java" else "worker"
                mark = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                peaks[role] = max(peaks.get(role, 0), int(mark) << 10)

    def poll() -> None:
        while not done.wait(1):
            look()

    for process in [me, *me.children(recursive=True)]:
        with suppress(OSError):
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    watcher = threading.Thread(target=poll)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        look()
