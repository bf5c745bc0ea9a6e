"""Quality gates: figures of a staged output against the job's limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from simspark.errors import InputError
from simspark.options.base import Gate, Options, flag, marked


@dataclass(frozen=True)
class Verdict:
    gate: str
    limit: float
    figure: float | None  # None when there is nothing to compare with, which passes
    passed: bool
    finding: str  # all of the above in one sentence


def judge(
    options: Options, figures: Mapping[str, float | None], findings: Mapping[str, str] = {}, since: str = ""
) -> list[Verdict]:
    """`findings` has some of the figures in words. `since` is the date of the previous output."""
    verdicts = []
    for name, gate in marked(type(options), Gate).items():
        if (limit := getattr(options, name)) is not None:
            figure = figures.get(gate.figure)
            if figure is None and not gate.compares:
                raise InputError(f"{flag(name)} does not apply to this kind of table. Drop the gate.")
            passed = figure is None or bool(figure >= limit if gate.is_floor else figure <= limit)
            found = "nothing to compare with"
            if figure is not None:
                compared = f", compared with the output of {since}" * gate.compares
                found = findings.get(gate.figure) or gate.finding.format(figure) + compared
            finding = f"{flag(name)} {limit:g}{gate.unit} {'passed' if passed else 'failed'}: {found}."
            verdicts.append(Verdict(name, limit, figure, passed, finding))
    return verdicts


def waived(verdicts: Sequence[Verdict], approved: Sequence[Mapping[str, object]]) -> list[Verdict]:
    """A gate passes where a person has approved this very figure, so that the night can be run again."""
    known = {(gate["gate"], gate["figure"]) for gate in approved}
    return [
        replace(each, passed=True, finding=f"{each.finding} That has been approved.")
        if not each.passed and (each.gate, each.figure) in known
        else each
        for each in verdicts
    ]
