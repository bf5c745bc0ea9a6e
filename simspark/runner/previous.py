"""Finding the output that tonight's is compared with. Its damage stops only the gates that need it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simspark.errors import InputError
from simspark.lake.outputs import StoredOutput, open_output
from simspark.options.base import flag
from simspark.options.job import PublishOptions
from simspark.runner.night import Night

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LastNight:
    manifest: Mapping[str, Any] | None = None  # None on the first night, or if it is damaged
    output: StoredOutput | None = None  # None too if only its rows are damaged


def last_night(night: Night, kind: str, options: PublishOptions) -> LastNight:
    template = options.previous or (options.side_folder or "").replace("{date}", "{previous}")
    path = night.path(template)
    if not path or "{previous}" in path:
        return LastNight()
    stored = open_output(night.spark, path)
    if not (stored.exists or options.previous):
        return LastNight()
    if damage := stored.damage():
        do_without(damage, options, has_manifest=stored.whole_manifest is not None)
        return LastNight(stored.whole_manifest)
    manifest = stored.manifest
    if manifest["kind"] == kind:
        return LastNight(manifest, stored)
    if options.previous:
        raise InputError(f"--previous {path} is the output of {manifest['kind']}, not {kind}.")
    return LastNight()


def do_without(damage: str, options: PublishOptions, has_manifest: bool) -> None:
    """Warn of a damaged previous output, or refuse if a gate needs what is damaged."""
    gates = options.comparing_gates()
    if needing := [flag(gate) for gate in gates if not (has_manifest and gate == "max_input_drop")]:
        raise InputError(
            f"The previous output is damaged, and {' and '.join(needing)} cannot do without it. {damage} "
            "Run once without that gate, or name a whole output with --previous."
        )
    log.warning("The previous output is damaged, so tonight's is not compared with it. %s", damage)
