"""Libraries that only some features need, imported on first use."""

from importlib import import_module
from types import ModuleType

from .errors import DropError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which the extra 'embed', 'plot' or 'spark' installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DropError(
            f"cannot import {error.name or module}; run: pip install 'drop-sql[{extra}]'"
        ) from error
