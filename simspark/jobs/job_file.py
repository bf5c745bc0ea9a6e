"""Job files: a list of jobs in TOML, all checked before Spark starts."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from simspark.errors import InputError, did_you_mean, refuse
from simspark.jobs.options import Job
from simspark.jobs.parsing import parse_job
from simspark.options.base import all_tables


@dataclass(frozen=True)
class JobFile:
    jobs: list[Job]
    spark: dict[str, str]

    @property
    def local_defaults(self) -> dict[str, str]:
        return catalog_defaults(all_tables(value for job in self.jobs for _, value in job))

    def notifying(self, url: str | None) -> "JobFile":
        """For the jobs that have no URL of their own."""
        return replace(self, jobs=[job.model_copy(update={"notify": job.notify or url}) for job in self.jobs])

    def only(self, *wanted: str) -> "JobFile":
        names = [job.name for job in self.jobs if job.name]
        known = f"The names are: {', '.join(names)}." if names else "No job has a `name` key."
        for name in (name for name in wanted if name not in names):
            raise InputError(f"--only {name!r} is not the name of a job. {known}{did_you_mean(name, names)}")
        return replace(self, jobs=[job for job in self.jobs if job.name in wanted])


def catalog_defaults(places: Iterable[object]) -> dict[str, str]:
    """For a local Spark, whose default catalog would forget its tables when the run ends."""
    uses_catalog = any(str(place).startswith("table:") for place in places)
    return {"spark.sql.catalogImplementation": "hive"} if uses_catalog else {}


def read_job_file(path: str | PathLike[str]) -> JobFile:
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The job file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The job file {path} is not valid TOML: {error}.") from None

    tables, settings = document.pop("job", None), document.pop("spark", {})
    mistakes = [
        f"Unknown key {key!r}: a job file holds [spark] and [[job]].{did_you_mean(key, ['job', 'spark'])}"
        for key in document
    ]
    if not isinstance(settings, dict):
        mistakes.append("spark should be a table of settings, under a [spark] line.")
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        mistakes.append("There are no jobs. Start each with a [[job]] line, in double brackets.")
        tables = []
    jobs = []
    for number, table in enumerate(tables, 1):
        try:
            jobs.append(parse_job(table))
        except InputError as error:
            label = f"job {number} ({table.get('name') or table.get('kind') or 'no kind'})"
            mistakes += [f"{label}: {line}" for line in str(error).splitlines()]
    for key in ("name", "output"):
        counts = Counter(table[key] for table in tables if isinstance(table.get(key), str))
        mistakes += [
            f"{n} jobs have the {key} {value!r}. Give each its own." for value, n in counts.items() if n > 1
        ]
    refuse(f"{path}: {mistake}" for mistake in mistakes)
    return JobFile(jobs, dict(_flattened(settings)))


def _flattened(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `spark.executor.memory` as nested tables."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            name = prefix + key if (prefix + key).startswith("spark.") else f"spark.{prefix}{key}"
            yield name, str(value).lower() if isinstance(value, bool) else str(value)
