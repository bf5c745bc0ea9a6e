"""Compiling with Numba once per machine, not once per worker or per run."""

import getpass
import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import event
from numba.extending import typeof_impl

_OWN_IMPORTS = re.compile(r"^from (simspark\.[\w.]+\.\w+) import", re.M)


def _cache_folder() -> Path | None:
    """The first writable place for compiled code: workers often have no home of their own."""
    if not Path(__file__).is_file():  # imported from a zip, which Numba cannot cache reliably
        return None
    for place in _places():
        with suppress(OSError):
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Cached code is executed, so a folder that another user planted must not be used.
            if not hasattr(os, "getuid") or place.stat().st_uid == os.getuid():
                tempfile.TemporaryFile(dir=place).close()
                return place
    return None


@cache
def _version(module: str) -> str:
    """Numba notices only edits to a function's own file, but kernels inline one another across files."""
    source = inspect.getsource(sys.modules[module])
    imported = [_version(name) for name in _OWN_IMPORTS.findall(source)]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:16]


def _places() -> Iterator[Path]:
    for root in (os.environ.get("NUMBA_CACHE_DIR"), os.environ.get("XDG_CACHE_HOME")):
        if root:
            yield Path(root, "simspark")
    with suppress(RuntimeError):
        yield Path.home() / ".cache" / "simspark"
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    yield Path(tempfile.gettempdir(), f"simspark-{user}")


class _OneCompiler(event.Listener):
    """Workers compile in turn: two that save at once can leave Numba's index pointing at the wrong code."""

    def __init__(self, folder: Path) -> None:
        self._lock_of = cache(lambda process: FileLock(folder / "lock"))  # a lock does not survive a fork

    def on_start(self, started: event.Event) -> None:
        self._lock_of(os.getpid()).acquire()

    def on_end(self, ended: event.Event) -> None:
        self._lock_of(os.getpid()).release()


if _FOLDER := _cache_folder():
    event.register("numba:compiler_lock", _OneCompiler(_FOLDER))


@contextmanager
def _caching(function: Callable[..., Any]) -> Iterator[bool]:
    """Point Numba at our folder while a function is declared; say whether there is one."""
    config: Any = numba.config
    before = config.CACHE_DIR
    config.CACHE_DIR = str(_FOLDER / _version(function.__module__)) if _FOLDER else before
    try:
        yield _FOLDER is not None
    finally:
        config.CACHE_DIR = before


def _past_damage(call: Callable[[], Any]) -> Any:
    """A damaged cache file can raise any error as it loads, and no kernel raises one of its own."""
    try:
        return call()
    except MemoryError:
        raise
    except Exception:
        for file in _FOLDER.glob("*/*/*.nb[ic]") if _FOLDER else ():
            file.unlink(missing_ok=True)
        return call()


class _Kernel:
    """Other kernels see it as Numba's own dispatcher."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        update_wrapper(self, dispatcher.py_func)

    def __call__(self, *arguments: Any) -> Any:
        return _past_damage(partial(self.dispatcher, *arguments))

    def __reduce__(self) -> str:
        return self.dispatcher.py_func.__name__


typeof_impl.register(_Kernel, lambda value, context: numba.typeof(value.dispatcher))


def kernel(function: Callable[..., Any], **settings: Any) -> Any:
    """Compile on first call: serial, without the GIL, dividing by zero as NumPy does."""
    settings = {"nogil": True, "error_model": "numpy", "_nrt": True, "no_cfunc_wrapper": True, **settings}
    with _caching(function) as cached:
        return _Kernel(numba.njit(function, cache=cached, **settings))


def wake() -> None:
    """Numba imports most of itself only when it is first asked for machine code."""
    numba.njit(lambda: 0)()


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so is spared Numba's atomic reference counts on every call."""
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A step of a kernel's inner loop, compiled into its callers."""
    return numba.njit(function, inline="always", error_model="numpy")


@cache
def callback(function: Callable[..., Any], signature: Any) -> Any:
    """A plain function as machine code that kernels call by address, so that one kernel serves many."""
    with _caching(function) as cached:
        return _past_damage(partial(numba.cfunc(signature, cache=cached, error_model="numpy"), function))
