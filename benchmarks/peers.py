"""What a user would do without drop-sql."""

import os
from importlib import import_module

import numpy as np
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

from .common import export


def tuned_faiss():
    """FAISS's own OpenBLAS may not know the processor, so give it the kernel that NumPy chose."""
    kernel = next(b["architecture"] for b in threadpool_info() if "numpy" in b["filepath"])
    os.environ["OPENBLAS_CORETYPE"] = kernel
    module = import_module("faiss")
    assert {b["architecture"] for b in threadpool_info() if b["user_api"] == "blas"} == {kernel}
    return module


faiss = tuned_faiss()

# Queries from which FAISS is told to use BLAS; without it a batch is unfairly slow.
BLAS_FROM = 20


def least_k(x, components, target=0.98, pairs=2_000):
    """By the mean over sampled pairs, for every k at once; None if no k is enough."""
    rng, total, count = np.random.default_rng(0), 0, 0
    for _ in range(pairs // 2_000):
        difference = x[rng.integers(len(x), size=2_000)] - x[rng.integers(len(x), size=2_000)]
        length = np.sqrt(np.einsum("ij,ij->i", difference, difference))
        kept = np.sqrt(np.cumsum((difference @ components.T) ** 2, axis=1))[length > 0]
        total, count = total + (1 / length[length > 0]) @ kept.astype(float), count + len(kept)
    enough = np.flatnonzero(total / count >= target)
    return int(enough[0]) + 1 if len(enough) else None


def pca(x, solver, target=0.98):
    """Scikit-learn's PCA and the least k. The randomised solver doubles its width until enough."""
    width = 32 if solver == "randomized" else min(x.shape)
    while True:
        model = PCA(min(width, *x.shape), svd_solver=solver, random_state=0).fit(x)
        if (k := least_k(x, model.components_, target)) or width >= min(x.shape):
            return model, k
        width *= 2


def pca_of_table(con, table, solver):
    return pca(export(con, table), solver)


def flat(x, metric="euclidean"):
    index = (faiss.IndexFlatL2 if metric == "euclidean" else faiss.IndexFlatIP)(x.shape[1])
    index.add(x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "cosine" else x)
    return index


def panorama(x):
    index = faiss.index_factory(x.shape[1], f"PCA{x.shape[1]},FlatL2Panorama8")
    index.train(x[:: len(x) // 50_000 + 1].copy())
    index.add(x)
    return index


def search(index, queries, k):
    """Whichever way is faster for this many queries."""
    faiss.cvar.distance_compute_blas_threshold = 1 if len(queries) >= BLAS_FROM else 2**30
    return index.search(queries, k)


def searchers(rows, queries, k):
    """Ways to get the neighbours among `rows()`."""
    queries = queries.astype(np.float32)
    return (
        lambda: search(flat(rows().astype(np.float32, copy=False)), queries, k),
        lambda: NearestNeighbors(n_neighbors=k, algorithm="brute").fit(rows()).kneighbors(queries),
    )


def recall(x, k=10):
    """What `drop_compare` reports for PCA: its least k, and the neighbours that it keeps."""
    model, width = pca(x, "covariance_eigh")
    found = [
        search(flat(z), z[:1_000], k + 1)[1] for z in (x, model.transform(x)[:, :width].copy())
    ]
    return np.mean([len(np.intersect1d(a, b)) - 1 for a, b in zip(*found)]) / k


def faithfulness(x, xy, pairs=100_000):
    """What `drop_embed_quality` reports: Spearman's coefficient between the two distances."""
    a, b = np.random.default_rng(0).integers(len(x), size=(2, pairs))
    return spearmanr(*(np.linalg.norm(rows[a] - rows[b], axis=1) for rows in (x, xy)))
