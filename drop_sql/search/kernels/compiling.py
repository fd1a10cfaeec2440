"""How kernels are compiled: at import, for stated types, and once for an installation."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import event

from .records import Best, Hits, Sieve

# No kernel allocates, so none needs reference counts. Infinity and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_ANY_ORDER = {"reassoc", "contract"}
# Numba's cache watches only a kernel's own file, so each kernel's name gets a digest of them all.
_DIGEST = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

SIEVE = types.NamedTuple(
    [
        *(types.bool_[::1], types.int64[:, ::1], types.int64[:, :, ::1], types.bool_[::1]),
        *(types.int64[::1], types.int64[::1], types.int64[:, ::1], types.int64[:, ::1]),
        types.bool_,
    ],
    Sieve,
)
BEST = types.NamedTuple([types.float64[:, ::1], types.int64[:, ::1], types.float64[::1]], Best)
HITS = types.NamedTuple([types.int64[::1]] * 2 + [types.float64[::1]] * 2, Hits)
# Arrow's buffers are read-only. A writable array passes for one.
INDICES = types.Array(types.int64, 1, "C", readonly=True)
POINTS = [types.Array(type, 2, "C", readonly=True) for type in (types.float32, types.float64)]


def kernel(*signatures: tuple[Any, ...], sums: bool = False) -> Callable[[Any], Any]:
    """Compile a function for these argument types. With `sums`, it may add in any order."""

    def compiled(function: Any) -> Any:
        function.__qualname__ += f"_{_DIGEST:x}"
        options = _OPTIONS | {"fastmath": _ANY_ORDER if sums else False}
        with event.install_listener("numba:compile", _Notice()):
            try:
                return numba.njit(list(signatures), cache=True, **options)(function)
            except RuntimeError, OSError:  # Numba can write neither here nor in the home folder
                return numba.njit(list(signatures), **options)(function)

    return compiled


def inline(sums: bool = False) -> Callable[[Any], Any]:
    """Compile a part of kernels, which Python does not call."""
    fastmath = _ANY_ORDER if sums else False
    return numba.njit(no_cpython_wrapper=True, forceinline=True, fastmath=fastmath, **_OPTIONS)


class _Notice(event.Listener):
    def on_start(self, _: object) -> None:
        _tell_once()

    def on_end(self, _: object) -> None:
        pass


@cache
def _tell_once() -> None:
    if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print("drop-sql: compiling the search for this processor, just this once…", file=sys.stderr)
