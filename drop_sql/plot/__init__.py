"""Pictures of a model, a search and a map, as matplotlib figures that need no display."""

from .pictures import map, neighbours, report

__all__ = ["map", "neighbours", "report"]
