"""Quality gates: figures of a staged output against the job's limits."""

from collections.abc import Mapping
from dataclasses import dataclass

from simspark.errors import InputError
from simspark.jobs.accounting import usable_rows
from simspark.options.base import Gate, Options, flag, marked
from simspark.storage.outputs import Manifest


@dataclass(frozen=True)
class Verdict:
    gate: str
    limit: float
    figure: float | None  # None when there is nothing to compare with, which passes
    passed: bool
    finding: str  # all of the above in one sentence


def input_figures(counts: Mapping[str, int], previous: Manifest | None) -> dict[str, float]:
    """The figures that every kind of job has, given the manifest of a previous output."""
    if previous and (before := usable_rows(previous["counts"])):
        return {"input_drop": max(0, before - usable_rows(counts)) / before}
    return {}


def judge(options: Options, figures: Mapping[str, float | None]) -> list[Verdict]:
    verdicts = []
    for name, gate in marked(type(options), Gate).items():
        if (limit := getattr(options, name)) is not None:
            figure = figures.get(gate.figure)
            if figure is None and not gate.compares:
                raise InputError(f"{flag(name)} does not apply to this kind of table. Drop the gate.")
            passed = figure is None or bool(figure >= limit if gate.is_floor else figure <= limit)
            found = "nothing to compare with" if figure is None else gate.finding.format(figure)
            finding = f"{flag(name)} {limit:g}{gate.unit} {'passed' if passed else 'failed'}: {found}."
            verdicts.append(Verdict(name, limit, figure, passed, finding))
    return verdicts
