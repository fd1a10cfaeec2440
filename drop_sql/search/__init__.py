"""Exact search: prune with bounds from the basis, then measure what survives."""
