"""Flags from option models, so that each option is defined once."""

import typing
from collections.abc import Mapping
from typing import Any, Literal

import click
from pydantic.fields import FieldInfo

from simspark.command.declaration import Command
from simspark.jobs.options import Job
from simspark.options.base import EarlierOutput, Options, SideTable, flag, marked
from simspark.options.describing import alternatives

_NOT_FLAGS = ("kind", "name", "input", "output", "date")
_METAVARS = {int: "N", float: "X"}
_NAMED_METAVARS = {
    "where": "SQL",
    "sql": "QUERY",
    "notify": "URL",
    "previous": "OUTPUT",
    "artifacts": "PATH",
    "memory": "SIZE",
    "max_age": "SPAN",
    "half_life": "SPAN",
    "window": "SPAN",
    "features": "NAME=TYPE",
    "names": "[TABLE=]TEXT,...",
}
_LAST_TOPICS = (Options.topic, "Gates", "Output", "Reading files")


def flags_by_topic(command: Command, model: type[Job]) -> dict[str, list[click.Option]]:
    """In the order of `--help-all`. Values stay text: the model parses and checks them."""
    metavars = dict.fromkeys(marked(model, SideTable), "TABLE") | _NAMED_METAVARS
    metavars |= dict.fromkeys(marked(model, EarlierOutput), "OUTPUT")
    topic_of = {name: topic for topic, names in command.topics.items() for name in names.split()}
    topic_of |= {"keep": "Output", "notify": "Gates", "names": "Reading files"}
    for name in model.model_fields:
        owners = [each for each in model.__mro__ if name in vars(each).get("__annotations__", ())]
        topic_of.setdefault(name, owners[0].topic)  # type: ignore[attr-defined]
    topics = sorted(
        dict.fromkeys(topic_of.values()),
        key=lambda topic: (None, *_LAST_TOPICS).index(topic) if topic in _LAST_TOPICS else 0,
    )
    return {
        topic: [
            _flag(name, model.model_fields[name], metavars.get(name))
            for name in topic_of
            if topic_of[name] == topic and name not in _NOT_FLAGS
        ]
        for topic in topics
    }


def values_of(given: Mapping[str, object], model: type[Job]) -> dict[str, object]:
    """What the user typed, as a job file would have it."""
    values: dict[str, object] = {}
    for name, value in given.items():
        if isinstance(value, tuple):
            value = (
                (list(value) if _is_named_list(model.model_fields[name]) else ",".join(value))
                if value
                else None
            )
        if value is not None:
            values[name] = value
    return values


def _flag(name: str, field: FieldInfo, metavar: str | None) -> click.Option:
    kinds = list(alternatives(field.annotation))
    help = field.description or ""
    if _is_named_list(field):
        each = "[NAME=]TABLE" if metavar == "TABLE" else metavar
        return click.Option([flag(name), name], multiple=True, metavar=each, help=help)
    if kinds == [bool]:
        spelling = f"{flag(name)}/--no-{flag(name)[2:]}" if field.default is True else flag(name)
        return click.Option([spelling, name], is_flag=True, default=None, help=help)

    is_list = any(typing.get_origin(kind) in (list, tuple) for kind in kinds)
    if is_list:
        kinds = [
            inner for kind in kinds for item in typing.get_args(kind)[:1] for inner in alternatives(item)
        ]
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if field.is_required():
        help += "  [required]"
    elif default not in (None, [], ()):
        help += f"  [default: {','.join(map(str, default)) if is_list else default}]"
    metavar = (metavar or _metavar(kinds)) + (",..." if is_list else "")
    return click.Option([flag(name), name], multiple=is_list, metavar=metavar, help=help)


def _is_named_list(field: FieldInfo) -> bool:
    """Such a flag is repeated, and its values may hold commas."""
    return typing.get_origin(field.annotation) is dict


def _metavar(kinds: list[Any]) -> str:
    if (
        typing.get_origin(kinds[0]) is Literal
        and len(choices := "|".join(map(str, typing.get_args(kinds[0])))) < 50
    ):
        return f"[{choices}]"
    return _METAVARS.get(kinds[0], "TEXT")
