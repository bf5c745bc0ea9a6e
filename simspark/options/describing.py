"""Signatures, docstrings and flags from option fields, so that no option is written out a second time."""

import inspect
import re
import shlex
import textwrap
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic.fields import FieldInfo

from simspark.options.base import flag


def signature(function: Callable[..., object], fields: Mapping[str, FieldInfo]) -> inspect.Signature:
    """The function's own parameters, with a keyword for each field in place of `**options`."""
    own = inspect.signature(function).parameters.values()
    named = [each.replace(annotation=each.empty) for each in own if each.kind != each.VAR_KEYWORD]
    keywords = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if field.is_required() else field.default,
        )
        for name, field in fields.items()
        if name not in {each.name for each in named}
    ]
    return inspect.Signature(named + sorted(keywords, key=lambda each: each.default is not each.empty))


def docstring(introduction: str, fields: Mapping[str, FieldInfo]) -> str:
    entries = []
    for name, field in sorted(fields.items(), key=lambda pair: not pair[1].is_required()):
        help = re.sub(r"--(\w[\w-]*)", lambda found: found[1].replace("-", "_"), field.description or "")
        entries.append(
            textwrap.fill(f"{name}: {help}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        )
    return "\n".join([inspect.cleandoc(introduction), "", "Args:", *entries])


def as_flags(options: Mapping[str, object]) -> str:
    """A manifest's options as they would be typed."""

    def typed(value: object) -> str:
        if isinstance(value, dict):  # a feature
            settings = {key: inner for key, inner in value.items() if inner is not None}
            return ",".join(
                [settings.pop("type", ""), *(f"{key}={typed(settings[key])}" for key in settings)]
            )
        if isinstance(value, list):
            return ",".join(map(typed, value))
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    words = []
    for name, value in options.items():
        if isinstance(value, dict):
            words += [word for key in value for word in (flag(name), f"{key}={typed(value[key])}")]
        elif name != "name" and value is not None and value is not False:
            words += [flag(name)] if value is True else [flag(name), typed(value)]
    # SQL is full of single quotes, which read better within double ones.
    return " ".join(
        f'"{word}"' if re.fullmatch(r'[^"$`!\\]*\'[^"$`!\\]*', word) else shlex.quote(word) for word in words
    )


def alternatives(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows, without None and without their constraints."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        yield from alternatives(arguments[0])
    elif origin in (typing.Union, types.UnionType):
        for argument in arguments:
            yield from alternatives(argument)
    elif annotation is not types.NoneType:
        yield annotation
