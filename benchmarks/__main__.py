"""Run the named benchmarks, or all. Each is a module here with a function `run`."""

import argparse
import importlib

from . import common

NAMES = (
    "fit",
    "states",
    "search",
    "embeddings",
    "recordings",
    "wide",
    "losses",
    "inputs",
    "papers",
    "maps",
    "spark",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}, or NAME.part")
parser.add_argument("--write", action="store_true", help="put the tables into the docs")
arguments = parser.parse_args()
common.WRITE = arguments.write
for name in arguments.names or NAMES:
    module, _, part = name.partition(".")
    getattr(importlib.import_module(f"benchmarks.{module}"), part or "run")()
