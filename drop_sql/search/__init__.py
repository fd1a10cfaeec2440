"""Exact search: rule rows out by cheap bounds on their distance, then measure the rest.

`Scan` searches rows as they pass by, `join` searches rows that can be read again, and an `Index`
tells which rows are worth reading. All of them take a `Metric` and a `Goal`, and run a `Sweep`.
DBSCAN, motifs and discords are made of joins.
"""
