"""Cuts a graph into clusters: spectral cuts into too many parts, merged, and then a vote."""

import functools

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from common.graph import spectral
from cvl.presets import CVLConfig

LEAST_PART = 5  # The mean size of a part, below which no more of them are cut.


def balanced_affinity(links: np.ndarray, balance: float) -> np.ndarray:
    """Scores each pair of parts by their link ÷ (the product of their volumes) ^ balance."""
    volumes = links.sum(axis=1)
    return links / np.outer(volumes, volumes) ** balance


def vote(partitions: list[np.ndarray], count: int) -> np.ndarray:
    """Returns each image's most frequent cluster [N], numbered as in the most typical partition."""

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


def of_graph(graph: sparse.csr_array, config: CVLConfig, random: np.random.Generator) -> np.ndarray:
    """Returns each image's cluster [N].

    A direct cut into m parts can split a class with two styles before it parts two like classes.
    """
    count, span = config.num_clusters, config.parts_per_cluster
    shares = (np.arange(config.partitions) + 0.5) / config.partitions
    sizes = np.rint(count * (min(span) + shares * (max(span) - min(span)))).astype(int)
    sizes = np.minimum(sizes, max(count, graph.shape[0] // LEAST_PART))
    vectors, partitions = spectral.spectrum(graph, int(sizes.max()), random)[1], []
    affinity = functools.partial(balanced_affinity, balance=config.merge_balance)
    with threadpool_limits(1, "openmp"):  # Threads would add up the means in any order.
        for size in sizes:
            cut = KMeans(size, n_init=1, random_state=random.integers(2**31))
            parts = cut.fit_predict(normalize(vectors[:, :size]))
            partitions.append(spectral.merged(graph, parts, count, affinity))
    return vote(partitions, count).astype(np.int32)
