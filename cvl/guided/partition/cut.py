"""Cuts a graph into clusters: spectral cuts into too many parts, merged, and then a vote."""

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from cvl.guided.config import GuidedConfig

LEAST_PART = 5  # The mean size of a part, below which no more of them are cut.


def _one_hot(parts: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.eye_array(count, format="csr", dtype=np.float32)[parts]


def spectrum(graph: sparse.csr_array, count: int, random: np.random.Generator) -> np.ndarray:
    """The leading eigenvectors [N, count] of D^-½·A·D^-½, for the weights A and their sums D."""
    size, degrees = graph.shape[0], graph.sum(axis=1)
    scale = sparse.diags_array(degrees**-0.5)
    matrix = scale @ graph @ scale
    if size <= 10 * count:
        return linalg.eigh(matrix.toarray(), subset_by_index=(size - count, size - 1))[1][:, ::-1]
    # Each island of the graph has the eigenvalue 1, and Lanczos' method may miss repeated ones.
    # Their vectors are known, so they are written down, and it searches only for the others.
    number, islands = csgraph.connected_components(graph, directed=False)
    volumes = np.bincount(islands, degrees)
    shares = np.sqrt(degrees / volumes[islands]).astype(np.float32)
    known = sparse.diags_array(shares) @ _one_hot(islands, number)
    vectors = known[:, np.argsort(-volumes, kind="stable")[:count]].toarray()
    if number >= count:
        return vectors
    rest = LinearOperator(
        matrix.shape, lambda x: matrix @ x - 2 * (known @ (known.T @ x)), dtype=np.float32
    )
    start = random.standard_normal(size, np.float32)
    found = eigsh(rest, count - number, which="LA", v0=start, tol=1e-4)[1]
    return np.hstack([vectors, found[:, ::-1]])


def merged(graph: sparse.csr_array, parts: np.ndarray, count: int, balance: float) -> np.ndarray:
    """Joins the best-connected pair of parts [N] until `count` are left.

    A pair scores the weight between its parts ÷ (the product of their volumes) ^ balance.
    """
    names, parts = np.unique(parts, return_inverse=True)
    members, clusters = _one_hot(parts, len(names)), np.arange(len(names))
    # Of pairs without an edge, the small constant takes the smallest first.
    links = (members.T @ graph @ members).toarray().astype(np.float64) + 1e-9
    while len(links) > count:
        volumes = links.sum(axis=1)
        scores = np.triu(links / np.outer(volumes, volumes) ** balance, 1)
        kept, gone = np.unravel_index(scores.argmax(), scores.shape)
        links[kept] += links[gone]
        links[:, kept] += links[:, gone]
        links = np.delete(np.delete(links, gone, axis=0), gone, axis=1)
        clusters = np.where(clusters == gone, kept, clusters - (clusters > gone))
    return clusters[parts]


def vote(partitions: list[np.ndarray], count: int) -> np.ndarray:
    """Each image's most frequent cluster [N], once all are numbered like the most typical one."""

    def renumbered(clusters: np.ndarray, like: np.ndarray) -> np.ndarray:
        overlaps = np.bincount(clusters * count + like, minlength=count**2).reshape(count, count)
        return linear_sum_assignment(overlaps, maximize=True)[1][clusters]

    typical = max(partitions, key=lambda a: sum(np.sum(renumbered(b, a) == a) for b in partitions))
    votes = np.zeros((len(typical), count), np.int32)
    for clusters in partitions:
        votes[np.arange(len(votes)), renumbered(clusters, typical)] += 1
    voted = votes.argmax(axis=1)
    while len(empty := np.setdiff1d(typical, voted)):  # An outvoted cluster keeps its members.
        voted = np.where(np.isin(typical, empty), typical, voted)
    return voted


def of_graph(
    graph: sparse.csr_array, config: GuidedConfig, random: np.random.Generator
) -> np.ndarray:
    """Each image's cluster [N].

    A direct cut into m parts can split a class with two styles before it parts two like classes.
    """
    count, span = config.num_clusters, config.parts_per_cluster
    shares = (np.arange(config.partitions) + 0.5) / config.partitions
    sizes = np.rint(count * (min(span) + shares * (max(span) - min(span)))).astype(int)
    sizes = np.minimum(sizes, max(count, graph.shape[0] // LEAST_PART))
    vectors, partitions = spectrum(graph, int(sizes.max()), random), []
    with threadpool_limits(1, "openmp"):  # Threads would add up the means in any order.
        for size in sizes:
            cut = KMeans(size, n_init=1, random_state=random.integers(2**31))
            parts = cut.fit_predict(normalize(vectors[:, :size]))
            partitions.append(merged(graph, parts, count, config.merge_balance))
    return vote(partitions, count).astype(np.int32)
