"""Finding the output that tonight's is compared with. Its damage stops only the gates that need it."""

import logging
from dataclasses import dataclass

from pyspark.errors import AnalysisException

from simspark.errors import DamagedError, InputError
from simspark.jobs.dates import JobContext
from simspark.jobs.options import PublishOptions
from simspark.names import listed
from simspark.options.base import flag
from simspark.storage.fs.stores import AccessError
from simspark.storage.outputs import (
    HISTORY_FILE,
    MANIFEST,
    REPORT_FILE,
    TITLES_FILE,
    Manifest,
    StoredOutput,
    open_output,
)

log = logging.getLogger(__name__)

_NOT_COMPARED = (HISTORY_FILE, REPORT_FILE, TITLES_FILE)


@dataclass(frozen=True)
class Previous:
    manifest: Manifest | None = None  # None on the first night, or if it is damaged
    output: StoredOutput | None = None  # None too if only its rows are damaged


def find_previous(context: JobContext, kind: str, options: PublishOptions) -> Previous:
    template = options.previous or (options.side_folder or "").replace("{date}", "{previous}")
    path = context.path(template)
    if not path or "{previous}" in path:
        if options.previous:
            log.warning("No output before %s matches --previous %s, so none is compared.", context.date, path)
        return Previous()
    try:
        stored = open_output(context.spark, path)
    except InputError as error:
        if options.previous or isinstance(error, AccessError):
            raise
        do_without(str(error), options, has_manifest=False)
        return Previous()
    if not (stored.exists or options.previous):
        return Previous()
    if stored.exists and not is_comparable(stored.whole_manifest):
        do_without(f"The manifest {stored.location / MANIFEST} is damaged.", options, has_manifest=False)
        return Previous()
    manifest = stored.manifest
    if damage := stored.damage(apart_from=_NOT_COMPARED):
        do_without(damage, options, has_manifest=True)
        return Previous(manifest)
    if manifest["kind"] == kind:
        stored.is_checked, stored.is_replaced = True, template == options.side_folder
        return Previous(manifest, stored)
    if options.previous:
        raise InputError(f"--previous {path} is the output of {manifest['kind']}, not {kind}.")
    return Previous()


def is_comparable(manifest: Manifest | None) -> bool:
    match manifest:
        case {"date": str(), "options": dict(), "counts": {"input_rows": int()}}:
            return True
    return False


def damage_behind(error: Exception, previous: StoredOutput) -> str:
    """What in the previous output made reading it fail. If nothing did, an OSError, which is retried."""
    if damage := previous.damage(apart_from=_NOT_COMPARED) or previous.damage_inside():
        return damage
    reason = str(error).strip().partition("\n")[0][:300]
    cause = error.__context__ if isinstance(error, DamagedError) else error
    # A side file that does not parse, or a catalog table that is gone or has other columns.
    is_in_content = isinstance(error, DamagedError) and not isinstance(cause, ConnectionError)
    if is_in_content or isinstance(cause, AnalysisException):
        return f"In {previous.path}: {reason}"
    raise OSError(f"The previous output {previous.path} is whole, but reading it failed: {reason}") from None


def do_without(damage: str, options: PublishOptions, has_manifest: bool) -> None:
    """Warn of a damaged previous output, or refuse if a gate needs what is damaged."""
    if gates := options.gates_on_results() if has_manifest else options.comparing_gates():
        raise InputError(
            f"The previous output is damaged, and {listed(map(flag, gates))} cannot do without it. {damage} "
            "Run once without that gate, or name a whole output with --previous."
        )
    log.warning("The previous output is damaged, so tonight's is not compared with it. %s", damage)
