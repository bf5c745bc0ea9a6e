"""What a program can rely on: public names, flags and job keys. `python surface.py` prints this build's."""

import json

import click

import simspark
from simspark.cli.main import simspark as cli
from simspark.jobs.parsing import job_model

KINDS = ("neighbors", "outliers", "stats", "embed", "evaluate", "recommend")


def flags(command):
    parameters = command.get_params(click.Context(command))
    return sorted(spelling for each in parameters for spelling in (*each.opts, *each.secondary_opts))


def defaults(kind):
    return {
        key: "required" if field.is_required() else json.loads(json.dumps(field.default))
        for key, field in sorted(job_model(kind).model_fields.items())
    }


def surface():
    return {
        "names": sorted(simspark.__all__),
        "flags": {name: flags(command) for name, command in cli.commands.items()},
        "job_keys": {kind: defaults(kind) for kind in KINDS},
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
