"""Fetching parts of files before they are decoded.

An object store takes tens of milliseconds to answer, and one connection carries less than a core decodes.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

import pyarrow as pa

Started = TypeVar("Started")

_HOLE_BYTES = 64 << 10  # cheaper to fetch than to ask twice
_REQUEST_BYTES = 4 << 20


def ahead(started: Iterable[tuple[Started, int]], room: int) -> Iterator[Started]:
    """The same items in order. Later ones are drawn early, for as long as their sizes fit the room."""
    waiting: deque[tuple[Started, int]] = deque()
    for item in started:
        waiting.append(item)
        while sum(size for _, size in waiting) > room:
            yield waiting.popleft()[0]
    while waiting:
        yield waiting.popleft()[0]


def coalesced(ranges: Iterable[range]) -> list[range]:
    """Fewer ranges that cover the same bytes."""
    joined: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        last = joined[-1] if joined else None
        if last and each.start - last.stop <= _HOLE_BYTES and each.stop - last.start <= _REQUEST_BYTES:
            joined[-1] = range(last.start, max(last.stop, each.stop))
        else:
            joined.append(each)
    return joined


class PrefetchedFile:
    """A file of which some ascending ranges are already on their way. Other bytes are read on demand."""

    closed = False  # with the methods below, all that `pa.PythonFile` asks for

    def __init__(self, source: pa.NativeFile, size: int, ranges: list[range], pool: Executor) -> None:
        self._source, self._size, self._ranges, self._position = source, size, ranges, 0
        self._fetches = [pool.submit(self._fetch, each.start, len(each)) for each in ranges]

    def _fetch(self, start: int, size: int) -> pa.Buffer:
        """Into Arrow's own memory, which is used again. Fresh pages for `read_at` cost more than the copy."""
        return self._source.get_stream(start, size).read_buffer(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> pa.Buffer:
        at = bisect_right(self._ranges, self._position, key=lambda each: each.start) - 1
        if at >= 0 and self._position + size <= self._ranges[at].stop:
            content = self._fetches[at].result()[self._position - self._ranges[at].start :][:size]
        else:
            content = self._fetch(self._position, size)
        self._position += len(content)
        return content

    read_buffer = read  # Arrow does not copy what this returns
