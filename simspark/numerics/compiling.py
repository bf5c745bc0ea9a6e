"""Compiling with Numba once per machine, not once per worker or per run."""

import getpass
import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock, Timeout
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
from numba.extending import typeof_impl

_LOCK_SECONDS = 300  # several times what the largest kernel takes to compile
_LOCKED_OUT: set[int] = set()  # processes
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
        lock = self._lock_of(os.getpid())
        # A holder that hangs must not stop every later run. Without the lock, nothing is saved.
        with suppress(Timeout):
            if os.getpid() not in _LOCKED_OUT:
                lock.acquire(timeout=_LOCK_SECONDS)
        if not lock.is_locked:
            _LOCKED_OUT.add(os.getpid())

    def on_end(self, ended: event.Event) -> None:
        self._lock_of(os.getpid()).release()


if _FOLDER := _cache_folder():
    event.register("numba:compiler_lock", _OneCompiler(_FOLDER))


def _cached(compiler: Any, function: Callable[..., Any]) -> Any:
    """Give a dispatcher a cache in our folder, if there is one."""
    config: Any = numba.config
    if _FOLDER:
        before, config.CACHE_DIR = config.CACHE_DIR, str(_FOLDER / _version(function.__module__))
        compiler._cache = _MendingCache(function)
        config.CACHE_DIR = before
    return compiler


class _AnyInstall(UserProvidedCacheLocator):
    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        """Numba's own has the source's path, and a cluster unpacks us to a new one for every application."""
        return f"{Path(py_file).parent.name}-numba-{numba.__version__}"


class _Files(CompileResultCacheImpl):
    _locator_classes = [_AnyInstall, *CompileResultCacheImpl._locator_classes]  # noqa: RUF012


class _MendingCache(FunctionCache):
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        """A damaged file can raise any error as it loads. Only this function is then compiled again."""
        try:
            return super().load_overload(signature, context)
        except MemoryError:
            raise
        except Exception:
            if os.getpid() not in _LOCKED_OUT:
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if os.getpid() not in _LOCKED_OUT:
            super().save_overload(signature, compiled)


class _Kernel:
    """Numba's dispatcher to other kernels, but pickled by name, so that a worker loads it from the cache."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        update_wrapper(self, dispatcher.py_func)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    def __reduce__(self) -> str:
        return self.dispatcher.py_func.__name__


typeof_impl.register(_Kernel, lambda value, context: numba.typeof(value.dispatcher))


def kernel(function: Callable[..., Any], **settings: Any) -> Any:
    """Compile on first call: serial, without the GIL, dividing by zero as NumPy does."""
    settings = {"nogil": True, "error_model": "numpy", "_nrt": True, "no_cfunc_wrapper": True, **settings}
    return _Kernel(_cached(numba.njit(function, **settings), function))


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
    compiled = _cached(
        CFunc(function, normalize_signature(signature), {}, {"error_model": "numpy"}), function
    )
    compiled.compile()
    return compiled
