"""The model that checks each kind of job: its command's options, with those of input, output and gates."""

from collections.abc import Mapping
from functools import cache
from os import PathLike, fspath
from typing import Any

from pydantic import create_model

from simspark.errors import InputError, did_you_mean
from simspark.jobs.options import Job, PublishOptions
from simspark.jobs.registry import COMMANDS
from simspark.options.base import Options


@cache
def job_model(kind: str) -> type[Job]:
    options: Any = COMMANDS[kind].options
    return create_model(f"{kind.title()}Job", __base__=(*_gates(kind), options, Job))


@cache
def publish_model(kind: str) -> type[PublishOptions]:
    return create_model(f"{kind.title()}Publishing", __base__=(*_gates(kind), PublishOptions))


def _gates(kind: str) -> tuple[Any, ...]:
    return () if COMMANDS[kind].gates is Options else (COMMANDS[kind].gates,)


def parse_job(values: Mapping[str, object]) -> Job:
    """Check one job's keys, without Spark."""
    kind = values.get("kind")
    if not isinstance(kind, str) or kind not in COMMANDS:
        found = "is missing" if kind is None else f"is {kind!r}"
        raise InputError(
            f"kind {found}: it should be one of {', '.join(COMMANDS)}.{did_you_mean(str(kind), COMMANDS)}"
        )
    job = job_model(kind).parse(with_plain_paths(values))
    if job.time and not job.max_age and "time" not in COMMANDS[kind].options.model_fields:
        raise InputError(f"{kind} uses --time only for --max-age. Add that gate, or drop --time.")
    return job


def with_plain_paths(values: Mapping[str, object]) -> dict[str, object]:
    return {key: fspath(value) if isinstance(value, PathLike) else value for key, value in values.items()}
