"""The names that `import simspark` offers."""

from typing import Any

from simspark.api.jobs import load, publish, run
from simspark.api.output import Output
from simspark.api.score import score
from simspark.commands.registry import COMMANDS
from simspark.errors import GateError, InputError

PUBLIC: dict[str, Any] = {name: command.function for name, command in COMMANDS.items()} | {
    each.__name__: each for each in (load, publish, run, score, Output, GateError, InputError)
}
