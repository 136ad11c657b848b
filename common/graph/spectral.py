"""The spectrum of a neighbour graph, and the merging of parts that were cut from it."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, eigsh, splu

SHIFT = 1e-4  # It makes the Laplacian invertible.


def one_hot(parts: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """Returns the sparse membership matrix [N, count] of parts [N]."""
    ones, shape = np.ones(len(parts), np.float32), (len(parts), count or parts.max() + 1)
    return sparse.csr_array((ones, parts, np.arange(len(parts) + 1)), shape, copy=True)


def links_between(graph: sparse.csr_array, parts: np.ndarray) -> np.ndarray:
    """Returns the total weight [P, P] of the edges within and between parts that count from 0."""
    members = one_hot(parts)
    return (members.T @ graph @ members).toarray().astype(np.float64)


def spectrum(
    graph: sparse.csr_array, count: int, random: np.random.Generator, is_thin: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lowest eigenvalues [count] and their vectors [N, count] of I − D^-½·A·D^-½.

    A holds the graph's weights, and D their sums. A graph `is_thin` if its points have only a few
    dimensions. Its eigenvalues then lie close together, and it is cheap to factorise instead.
    """
    size, degrees = graph.shape[0], graph.sum(axis=1)
    scale = sparse.diags_array(degrees**-0.5)
    matrix = scale @ graph @ scale
    if size <= 10 * count:
        values, vectors = linalg.eigh(matrix.toarray(), subset_by_index=(size - count, size - 1))
        return 1 - values[::-1], vectors[:, ::-1]
    # Each island of the graph has the eigenvalue 0, and Lanczos' method may miss repeated ones.
    # Their vectors are known, so they are written down, and it searches only for the others.
    number, islands = csgraph.connected_components(graph, directed=False)
    volumes = np.bincount(islands, degrees)
    shares = np.sqrt(degrees / volumes[islands]).astype(graph.dtype)
    known = sparse.diags_array(shares) @ one_hot(islands, number)
    vectors = known[:, np.argsort(-volumes, kind="stable")[:count]].toarray()
    if number >= count:
        return np.zeros(count), vectors
    transposed = known.T.tocsr()
    factors = splu(((1 + SHIFT) * sparse.eye_array(size) - matrix).tocsc()) if is_thin else None

    def without_islands(x: np.ndarray) -> np.ndarray:
        along = known @ (transposed @ x)
        return factors.solve(x - along) if factors else matrix @ x - 2 * along

    operator = LinearOperator(matrix.shape, without_islands, dtype=graph.dtype)
    start = random.standard_normal(size, np.float32).astype(graph.dtype)
    values, others = eigsh(operator, count - number, which="LA", v0=start, tol=1e-4, rng=0)
    values = 1 / values - SHIFT if is_thin else 1 - values
    return np.append(np.zeros(number), values[::-1]), np.hstack([vectors, others[:, ::-1]])


def merged(
    graph: sparse.csr_array, parts: np.ndarray, count: int, affinity: Callable
) -> np.ndarray:
    """Joins pairs of parts [N] until `count` are left.

    `affinity` maps the links [P, P] between the parts to a score for each pair. The highest wins.
    """
    parts = np.unique(parts, return_inverse=True)[1]
    # Among pairs without an edge, the small constant lets the smallest join first.
    links = links_between(graph, parts) + 1e-9
    clusters = np.arange(len(links))
    while len(links) > count:
        scores = np.where(np.tri(len(links), dtype=bool), -np.inf, affinity(links))
        kept, gone = np.unravel_index(scores.argmax(), scores.shape)
        links[kept] += links[gone]
        links[:, kept] += links[:, gone]
        links = np.delete(np.delete(links, gone, axis=0), gone, axis=1)
        clusters = np.where(clusters == gone, kept, clusters - (clusters > gone))
    return clusters[parts]
