"""The one way that kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Numba checks a cached kernel against its own file only, not against the files of what it calls.
_CORE = Path(__file__).parents[1]
_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_CORE.rglob("*.py"))))


def _compile(function: F, **options: Any) -> F:
    function.__qualname__ += f"_{_STAMP:08x}"
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # with no folder to write to, each start compiles anew
        compiled.enable_caching()
    return cast(F, compiled)


def kernel(function: F) -> F:
    """Compiles a function that allocates no arrays. Reference counts would double its time."""
    return _compile(function, _nrt=False)


def inline(function: F) -> F:
    """Compiles a part of the event path into the kernels that call it. Python sees the plain function."""
    return cast(F, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


def subroutine(function: F) -> F:
    """As `inline`, for a part that is too large to be copied into each caller."""
    return cast(F, register_jitable(_nrt=False, error_model="numpy")(function))


def allocating_kernel(function: F) -> F:
    """Compiles a function that makes arrays of its own."""
    return _compile(function, _nrt=True)


def compiled_for(function: F, arguments: tuple[Any, ...]) -> F:
    """A kernel's code for arguments like these. Calling that saves looking at their types every time."""
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))
