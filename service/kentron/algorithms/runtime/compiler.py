"""How kernels are compiled, and where the machine code is kept.

Kernels run without numba's runtime: they cannot allocate, and pay for no reference counts.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from kentron.settings import cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Casts inside kernels. An unsigned index is not tested for being negative. A constant passed as
# `whole` does not make numba compile the callee again for that value.
unsigned = cast(Callable[[Any], int], np.uint32)
whole = cast(Callable[[Any], int], np.int64)


def _cache_folder() -> Path:
    """Named for all that numba tells apart, so that what is compiled in it suits every reader."""
    sources, processor = (
        Path(__file__).parents[1],
        cpu_target.target_context.codegen().magic_tuple(),
    )
    digest = hashlib.sha256(
        repr((numba.__version__, sys.version_info[:2], processor, str(sources))).encode()
    )
    # numba notices edits to a kernel's own file only, not to its helpers, types or constants.
    for path in sorted(sources.rglob("*.py")):
        digest.update(path.read_bytes())
    return cache_dir() / digest.hexdigest()[:16]


CACHE_FOLDER = _cache_folder()
numba.config.CACHE_DIR = str(CACHE_FOLDER)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own neither locks nor syncs its files, and fails the call if it cannot write them."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):  # cut short by a loss of power
            self.flush()
            return None
        # Two processes that compile for different types at once may take the same file for them.
        return compiled if compiled and compiled.signature.args == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compile_ = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compile_(function))
