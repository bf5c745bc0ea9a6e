"""Writing an output aside and swapping it in, so that a failed or killed run leaves the last good one.

Each run works in a hidden folder of its own beside the output:

    .NAME.staging-TOKEN/claim    made first; if it is gone, another run has cleared this one away
    .NAME.staging-TOKEN/new      tonight's output
    .NAME.staging-TOKEN/old      last night's, between the two renames of a swap that is not atomic
"""

import logging
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from simspark.errors import InputError, LostRaceError
from simspark.lake.locations import Location, is_side_file
from simspark.lake.outputs import MANIFEST, REPORT_FILE, TITLES_FILE, StoredOutput

log = logging.getLogger(__name__)

_UNFINISHED = "_unfinished"
_LAST = ("_SUCCESS", MANIFEST)
_OUR_SIDE_FILES = (*_LAST, _UNFINISHED, REPORT_FILE, TITLES_FILE, "_model")
# The rows, and what Spark's committers, NFS and macOS leave beside them.
_WRITTEN_WITH_THEM = re.compile(
    r"part-|_committed|_started|_(common_)?metadata$|\..*\.crc$|\.nfs|\._|\.DS_Store$"
)


@dataclass(frozen=True)
class Staging:
    output: Location
    folder: Location

    @property
    def new(self) -> Location:
        return self.folder / "new"

    def swap_in(self) -> None:
        self.check_claim()
        check_replaceable(self.output)
        if self.output.on_object_store:
            self._copy_in()
        else:
            self._rename_in()
        _held(self.output).remove()

    def hold_back(self) -> Location:
        """Keep the new output for inspection, in place of any that was held before."""
        self.check_claim()
        held = _held(self.output)
        held.remove()
        self.new.rename(held)
        return held

    def check_claim(self) -> None:
        if not (self.folder / "claim").exists():
            raise LostRaceError(f"A later run took over {self.output}, so this one has published nothing.")

    def _rename_in(self) -> None:
        if not self.output.exists():
            try:
                self.new.rename(self.output)
                return
            except OSError:
                if not self.output.exists():  # otherwise another run got there first
                    raise
        if not self.new.exchange(self.output):
            self.output.rename(self.folder / "old")
            self.new.rename(self.output)

    def _copy_in(self) -> None:
        """A rename copies file by file here, so the manifest goes last and marks the folder complete."""
        self.output.remove()
        (self.output / _UNFINISHED).write_bytes(b"")
        files = self.new.children()
        for file in files:
            if file.name not in _LAST:
                file.rename(self.output / file.name)
        expected = {file.name for file in files}.difference(_LAST) | {_UNFINISHED}
        if {file.name for file in self.output.children()} != expected:
            raise LostRaceError(f"Another run is writing {self.output}, so this one has published nothing.")
        for name in _LAST:
            if (self.new / name).exists():
                (self.new / name).rename(self.output / name)
        (self.output / _UNFINISHED).remove()


@contextmanager
def staging(output: Location) -> Iterator[Staging]:
    """A place to write, after clearing what dead runs left. It is removed at the end, whatever happens."""
    for folder in output.ancestors[0].children():
        if folder.name.startswith(_prefix(output)) and not (folder / "claim").is_claimed():
            _clear(output, folder)
    check_replaceable(output)
    folder = output.beside(_prefix(output) + secrets.token_hex(6))
    with ExitStack() as stack:
        try:
            stack.enter_context((folder / "claim").claimed())
        except OSError as error:
            raise InputError(f"Cannot write beside {output}: {error.strerror}. Choose another.") from None
        stage = Staging(output, folder)
        try:
            yield stage
        except Exception:
            stage.check_claim()  # the true cause, when files vanished under this run
            raise
        finally:
            _clear(output, folder)


def check_replaceable(output: Location) -> None:
    """Refuse an output whose replacement would lose something that simspark did not write."""
    if not output.exists():
        return
    if not output.is_folder():
        raise InputError(f"OUTPUT {output} is a file, and an output is a folder. Choose another path.")
    if output.is_mount():
        raise InputError(
            f"OUTPUT {output} is a mount point, which cannot be swapped. Name a folder inside it."
        )
    names = [child.name for child in output.children()]
    if MANIFEST in names:
        ours = {*_OUR_SIDE_FILES, *StoredOutput(output).manifest["tables"]}
        names = [name for name in names if not (name in ours or _WRITTEN_WITH_THEM.match(name))]
        if output.on_object_store:
            raise InputError(
                f"{output} is complete, and an object store cannot swap folders safely. "
                "Put {date} in OUTPUT, or delete this folder to write it again."
            )
    elif _UNFINISHED in names:
        return
    if names:
        raise InputError(
            f"OUTPUT {output} holds {names[0]!r}, which simspark did not write and would delete. "
            "Choose a new or empty folder."
        )


def check_apart(output: Location, inputs: Iterable[Location]) -> None:
    for source in inputs:
        if output.holds(source):
            raise InputError(
                f"OUTPUT {output} holds the input {source}, which would be lost. Choose another."
            )
        if source.holds(output) and not any(map(is_side_file, output.path[len(source.path) :].split("/"))):
            raise InputError(f"OUTPUT {output} is inside the input {source}, so the next run would read it.")


def _prefix(output: Location) -> str:
    return f".{output.name}.staging-"


def _held(output: Location) -> Location:
    return output.beside(f".{output.name}.held")


def _clear(output: Location, folder: Location) -> None:
    # Where no lock tells the living from the dead, the owner must lose its claim and its output
    # in one step each, or it could publish a folder that is half deleted.
    with suppress(OSError):
        (folder / "claim").remove()
        (folder / "new").rename(folder / "dropped")
    if (folder / "old").exists() and not output.exists():
        (folder / "old").rename(output)
        log.warning("Put back %s, which an interrupted swap had moved aside.", output)
    folder.remove()
