"""Top-k neighbour tables, Mahalanobis outliers and column statistics on Spark."""

from simspark.errors import GateError, InputError
from simspark.jobs.api import load, publish, run
from simspark.jobs.output import Output
from simspark.jobs.registry import COMMANDS
from simspark.neighbors import score
from simspark.version import __version__ as __version__

# Each function takes the name of its package, so import a command's modules with `from`.
globals().update({name: command.function for name, command in COMMANDS.items()})

__all__ = ["GateError", "InputError", "Output", "load", "publish", "run", "score"]
__all__ += COMMANDS
