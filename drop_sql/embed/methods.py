"""scikit-learn's methods. Each is fitted on landmarks, and gives a function that places rows."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA, FastICA
from sklearn.manifold import Isomap, locally_linear_embedding, smacof
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors

Place = Callable[[np.ndarray], np.ndarray]  # from rows to their x and y

NEIGHBOURS = 10  # of each landmark, in the graphs of Isomap and LLE
RIDGE = 1e-2  # of LLE's weights, as a share of the neighbourhood's squared size
STEPS = 8  # of majorisation, to place a row in an MDS map


def pca(x: np.ndarray) -> Place:
    """The first two components of these rows, which for part of a table differ from its model's."""
    mean, axes, width = x.mean(axis=0), np.zeros((x.shape[1], 2)), min(x.shape[1], 2)
    if (x != x[0]).any():
        axes[:, :width] = PCA(width, random_state=0).fit(x).components_.T
    return lambda rows: (rows - mean) @ axes


def ica(landmarks: np.ndarray) -> Place:
    """FastICA of the first two principal components, which is all that it would keep anyway."""
    plane = pca(landmarks)
    flat = plane(landmarks)
    size = flat.std()
    sources = FastICA(2, whiten="unit-variance", random_state=0).fit(flat / size)
    return lambda rows: size * sources.transform(plane(rows) / size)


def mds(landmarks: np.ndarray) -> Place:
    """SMACOF from the PCA map. A row then minimises its own stress, with the landmarks fixed."""
    plane = pca(landmarks)
    start = plane(landmarks)
    fixed, _ = smacof(euclidean_distances(landmarks), init=start, n_init=1, max_iter=100, eps=1e-6)
    anchors = np.column_stack([fixed, np.ones(len(fixed))])

    def place(rows: np.ndarray) -> np.ndarray:
        wanted = euclidean_distances(rows, landmarks)
        nearest = wanted.argmin(axis=1)
        xy = fixed[nearest] + plane(rows) - start[nearest]
        for _ in range(STEPS):
            found = cdist(xy, fixed)
            found[found == 0] = np.inf
            pull = np.divide(wanted, found, out=found) @ anchors / len(fixed)
            xy = fixed.mean(axis=0) + xy * pull[:, 2:] - pull[:, :2]  # Guttman's transform
        return xy

    return place


def isomap(landmarks: np.ndarray) -> Place:
    """Isomap. scikit-learn joins a disconnected graph by the shortest edges between its pieces."""
    count = min(NEIGHBOURS, len(landmarks) - 1)
    # The dense solver gives the same map every time; the ARPACK solver takes no seed.
    fitted = Isomap(n_neighbors=count, eigen_solver="dense").fit(landmarks)

    def place(rows: np.ndarray) -> np.ndarray:
        # The same as `fitted.transform`, which loops over the rows in Python.
        paths = np.full((len(rows), len(landmarks)), np.inf)
        hops, nearest = fitted.nbrs_.kneighbors(rows)
        for hop, through in zip(hops.T, nearest.T):
            np.minimum(paths, fitted.dist_matrix_[through] + hop[:, None], out=paths)
        return fitted.kernel_pca_.transform(-0.5 * paths**2)

    return place


def lle(landmarks: np.ndarray) -> Place:
    """LLE shrinks each piece of a disconnected graph to a point, so pieces are mapped apart."""
    count = min(NEIGHBOURS, len(landmarks) - 1)
    near = NearestNeighbors(n_neighbors=count).fit(landmarks)
    pieces, piece = connected_components(near.kneighbors_graph())
    fixed = pca(landmarks)(landmarks)
    for mine in piece == np.arange(pieces)[:, None]:
        unrolled, _ = locally_linear_embedding(
            landmarks[mine], n_neighbors=count, n_components=2, reg=RIDGE, eigen_solver="dense"
        )
        fixed[mine] = _laid_over(unrolled, fixed[mine])

    def place(rows: np.ndarray) -> np.ndarray:
        # scikit-learn's `transform` solves for these weights in a Python loop.
        nearest = near.kneighbors(rows, return_distance=False)
        offsets = landmarks[nearest] - rows[:, None]
        gram = offsets @ offsets.transpose(0, 2, 1)
        gram /= np.trace(gram, axis1=1, axis2=2)[:, None, None] + np.finfo(float).tiny
        weights = np.linalg.solve(gram + RIDGE * np.eye(count), np.ones(count))
        return np.einsum("ij,ijk->ik", weights / weights.sum(axis=1)[:, None], fixed[nearest])

    return place


def _laid_over(xy: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`xy`, turned to match `target`, with the same centre and size."""
    centre = target.mean(axis=0)
    xy, target = xy - xy.mean(axis=0), target - centre
    return centre + xy @ orthogonal_procrustes(xy, target)[0] * (target.std() / xy.std())
