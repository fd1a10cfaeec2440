"""The search's inner loops, compiled by Numba.

Numba takes a moment to load, and a few seconds to compile the first time. So nothing here is
imported until a search first asks for a kernel, such as `kernels.sweep`.
"""

from importlib import import_module
from typing import Any

_MODULES = ("simd", "coding", "selecting", "sweeping", "measuring")


def load() -> None:
    """Load or compile the kernels, unless that is done. Only a recording needs `matching`."""
    for name in () if are_loaded() else _MODULES:
        module = import_module(f"{__name__}.{name}")
        globals().update({kernel: getattr(module, kernel) for kernel in module.__all__})


def are_loaded() -> bool:
    """Whether a search can start at once."""
    return "measure" in globals()  # of the last module


def __getattr__(name: str) -> Any:
    if not (name.startswith("_") or name in (*_MODULES, "records", "compiling", "matching")):
        load()
    if name not in globals():
        raise AttributeError(name)
    return globals()[name]
