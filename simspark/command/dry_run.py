"""`--dry-run`: a result that has a plan and no table."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from simspark.command.result import Computed, Result
from simspark.search.matrix import PlanChosen


def with_dry_run(compute: Callable[[Any, Any], Result]) -> Callable[[Any, Any], Result]:
    @wraps(compute)
    def run(df: Any, options: Any) -> Result:
        try:
            return compute(df, options)
        except PlanChosen as stop:
            words = f"{stop.plan.describe()}\n{stop.plan.forecast()}"
            return Result(Computed({}, {}, words, details={"plan": stop.plan.to_json()}))

    return run
