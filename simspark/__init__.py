"""Top-k neighbour tables, Mahalanobis outliers and column statistics on Spark."""

from typing import Any

__version__ = "0.2.0"


def _public() -> dict[str, Any]:
    # Loaded on first use, so that `simspark --help` and the workers do not import what they never call.
    from simspark.api import PUBLIC

    return PUBLIC


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_public())
    if not name.startswith("_") and name in _public():
        return _public()[name]
    raise AttributeError(f"module 'simspark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", *_public()]
