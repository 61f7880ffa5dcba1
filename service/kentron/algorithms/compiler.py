"""How kernels are compiled, and where the machine code is kept.

Kernels run without numba's runtime: they cannot allocate, and pay for no reference counts.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from kentron.settings import Settings

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Casts inside kernels. An unsigned index is not tested for being negative. A constant passed as
# `whole` does not make numba compile the callee again for that value.
unsigned = cast(Callable[[Any], int], np.uint32)
whole = cast(Callable[[Any], int], np.int64)


def _cache_folder() -> Path:
    # numba notices edits to a kernel's own file only, not to the helpers that it inlines.
    digest = hashlib.sha256(
        f"{numba.__version__} {sys.version_info[:2]} {get_host_cpu_name()}".encode()
    )
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"@kernel" in source or b"@inlined" in source or b"@intrinsic" in source:
            digest.update(source)
    return Settings().cache_dir / digest.hexdigest()[:16]


CACHE_FOLDER = _cache_folder()
numba.config.CACHE_DIR = str(CACHE_FOLDER)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compile_ = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compile_(function))
