"""Telling whether an input has been seen before, without reading all of it."""

import hashlib
from urllib.parse import unquote

from simspark.errors import InputError
from simspark.spark.access import direct_access
from simspark.spark.table import Table
from simspark.storage.fs.locations import Listed, in_parallel, locate

_FILES_READ, _BYTES_READ = 16, 32 << 10
_MOST_LOOKED_UP = 1000


def input_files(table: Table) -> list[Listed]:
    """The files behind a table, with their sizes and times; none where they are unknown."""
    if table.files:
        return [Listed(*file[:3]) for file in table.files]
    addresses = sorted(map(unquote, table.df.inputFiles()))
    if not addresses or (len(addresses) > _MOST_LOOKED_UP and not addresses[0].startswith("file:")):
        return []
    try:
        # One listing of the folder that holds them all, unless that may be a whole lake.
        folder = addresses[0].rpartition("/")[0]
        while not addresses[-1].startswith(f"{folder}/") and "/" in folder:
            folder = folder.rpartition("/")[0]
        below = {address.removeprefix(f"{folder}/") for address in addresses}
        if len(below) > 1 and all("=" in name for path in below for name in path.split("/")[:-1]):
            root = locate(table.spark, folder)
            return [file for file in root.walk() if file.location.below(root) in below]
        places = [locate(table.spark, address) for address in addresses]
        return [file for walk in in_parallel(lambda at: at.walk(), places, places[0]) for file in walk]
    except (InputError, OSError):  # a catalog may give Spark keys that it gives nobody else
        return []


def content_fingerprint(table: Table) -> str | None:
    """Of the files' sizes and the two ends of some, so the same for a copy under other names and times."""
    if not (files := sorted(input_files(table), key=lambda file: file.size)):
        return None
    access = (
        direct_access(table.spark, files[0].location.path)
        if table.direct and not table.direct.fetch
        else None
    )

    def digest(file: Listed) -> bytes:
        with access.open(file.location.path) if access else file.location.open() as source:
            head = source.read(_BYTES_READ)
            source.seek(max(len(head), file.size - _BYTES_READ))
            return hashlib.sha256(head + source.read(_BYTES_READ)).digest()

    ends = in_parallel(digest, files[:: -(-len(files) // _FILES_READ)], files[0].location)
    return hashlib.sha256(repr(([file.size for file in files], sorted(ends))).encode()).hexdigest()[:24]
