"""Compiles kernels, and caches their machine code without touching numba's global settings.

Kernels run without numba's runtime, so they cannot allocate and do no reference counting. The cache
is optional: a kernel that cannot be loaded or saved is compiled in memory.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.registry import cpu_target

from kentron.settings import cache_dir

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Casts for kernels. numba skips the check for negative indices if an index is `unsigned`. It
# compiles a callee again for each literal argument, unless the literal is passed as `signed`.
unsigned = cast(Callable[[Any], int], np.uint32)
signed = cast(Callable[[Any], int], np.int64)


def _cache_folder() -> Path:
    """Return a folder named for everything that the machine code depends on."""
    sources = Path(__file__).parents[1]
    processor = cpu_target.target_context.codegen().magic_tuple()
    environment = numba.__version__, sys.version_info[:2], processor, str(sources)
    digest = hashlib.sha256(repr(environment).encode())
    # numba notices edits to a kernel's own file only, not to its helpers, types or constants.
    for path in sorted(sources.rglob("*.py")):
        digest.update(path.read_bytes())
    folder = cache_dir() / digest.hexdigest()[:16]
    with suppress(OSError):  # the working directory may have been deleted
        folder = folder.absolute()  # the program may change its working directory later
    return folder


CACHE_FOLDER = _cache_folder()


class _Locator(InTreeCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(CACHE_FOLDER)


class _CacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    """Skips numba's choice of locator, which obeys global settings and needs a writable folder."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._lineno = function.__code__.co_firstlineno
        self._locator = _Locator(function, inspect.getfile(function))
        name = f"{function.__module__}.{function.__qualname__}"
        self._filename_base = self.get_filename_base(name, sys.abiflags)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Tolerates I/O errors, and the damage that comes of numba neither locking nor syncing."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except OSError:
            return None
        except EOFError, pickle.UnpicklingError:  # a power failure truncated a file
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that compile for different types at once may pick the same file name.
        return compiled if compiled and compiled.signature.args == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Saving reads the index, which is still truncated if it could not be flushed.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    compile_ = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compile_(function))
