"""Pictures of a model, a search, a map and a recording, as figures that need no display."""

from .pictures import map, neighbours, report
from .recordings import recording

__all__ = ["map", "neighbours", "recording", "report"]
