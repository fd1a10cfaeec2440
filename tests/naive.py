"""Slow, obvious versions of the algorithms. Nothing here calls drop_sql."""

import numpy as np
from scipy.spatial.distance import pdist


def tlb(x, components, true=None):
    """Over all pairs. `true` is `pdist(x)`, for callers that have it."""
    x = x.astype(np.float64) - x[0]
    true = pdist(x) if true is None else true
    return float(np.mean(pdist(x @ components.T)[true > 0] / true[true > 0]))


def pca(x):
    x = x.astype(np.float64)
    return np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2]


def least_k(x, target):
    components, true = pca(x), pdist(x)
    return next(k for k in range(1, len(components) + 1) if tlb(x, components[:k], true) >= target)


def prepared(x, normalize):
    x = x.astype(np.float64)
    if normalize == "unit":
        return x / np.linalg.norm(x, axis=1, keepdims=True)
    axis = {"z": 1, "columns": 0}.get(normalize)
    if axis is None:
        return x
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def distances(x, query, metric="euclidean"):
    x = x.astype(np.float64)
    if metric == "euclidean":
        return np.sqrt(((x - query) ** 2).sum(axis=1))
    product = (x * query).sum(axis=1)
    return -product if metric == "ip" else 1 - product / np.sqrt((x**2).sum(1) * (query**2).sum())


def knn(x, ids, query, k, exclude=None, own=None):
    """`(id, distance)` of the nearest rows; `own` is the query's row in a self-join."""
    distance = distances(x, query)
    order = np.lexsort((ids, distance))
    found, taken = [], [] if own is None else [ids[own]]
    for row in order[np.isfinite(distance[order])]:
        d, id = distance[row], ids[row]
        if row != own and (exclude is None or all(abs(id - other) > exclude for other in taken)):
            found.append((id, d))
            taken.append(id)
            if len(found) == k:
                break
    return found


def assert_same(found, expected):
    """Rows that start `id, distance`."""
    assert [row[0] for row in found] == [row[0] for row in expected]
    np.testing.assert_allclose([r[1] for r in found], [r[1] for r in expected], rtol=1e-11)


def stress(x, xy):
    return np.linalg.norm(pdist(x) - pdist(xy)) / np.linalg.norm(pdist(x))
