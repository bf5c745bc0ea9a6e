"""The model that `--model` or `--warm-start` names, and the packages that it takes."""

from importlib.util import find_spec

from simspark.embed.model import EmbeddingModel
from simspark.errors import InputError
from simspark.options.base import flag
from simspark.storage.outputs import StoredOutput


def require_extra(training: bool) -> None:
    packages = ["torch", "safetensors"] if training else ["safetensors"]
    if absent := [package for package in packages if find_spec(package) is None]:
        raise InputError(f"embed needs {' and '.join(absent)}. Install with: pip install 'simspark[embed]'")


def load_model(option: str, source: object) -> EmbeddingModel:
    if isinstance(source, EmbeddingModel):
        return source
    if not isinstance(source, StoredOutput):
        raise InputError(
            f"{flag(option)} is a {type(source).__name__}. Give a path, or the `model` of a result of embed."
        )
    require_extra(training=False)
    return EmbeddingModel.read(source.read_bytes, source.path)
