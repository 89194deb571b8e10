"""Compile kernels with Numba, and keep them on disk."""

import contextlib
import functools
import inspect
import logging
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Kernels allocate nothing, so they go without Numba's reference counting, which would cost an atomic operation
# for each slice of an array.
_SETTINGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_SETTINGS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use.

    It is cached beside the package or, if that is read-only, in the user's cache folder. Numba notices changes to
    the kernel's own file only, so the cache's name carries a checksum of the files that it draws on.
    """
    modules = sorted(_drawn_on(function.__module__))
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(_source, modules))):08x}"
    compiled = numba.njit(function, **_SETTINGS)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every process
        compiled.enable_caching()
    return compiled


@functools.cache
def _drawn_on(module_name: str) -> set[str]:
    """The other modules of kernels whose functions a module imports, and theirs in turn."""
    used = {getattr(value, "__module__", None) or "" for value in vars(sys.modules[module_name]).values()}
    direct = {name for name in used if name.startswith("barnowl.kernels") and name != module_name}
    return direct.union(*map(_drawn_on, direct))


@functools.cache
def _source(module_name: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module_name])).read_bytes()


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("barnowl."):
            self.said = True
            logging.getLogger("barnowl").warning(
                "Compiling barnowl's kernels for this processor. This takes up to half a minute, once for each feature."
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
