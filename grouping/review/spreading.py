"""Spreads a person's corrections of some points to the points near them."""

import numpy as np
from scipy import sparse

REACH = 0.9  # At each step, a point takes this share of its scores from its neighbours.
STEPS = 50


def corrected(
    graph: sparse.csr_array, clusters: np.ndarray, groups: np.ndarray, named: int
) -> np.ndarray:
    """Returns each point's group [N], given its cluster [N] and its corrected group [N] or −1.

    A cluster starts with the mix of groups that its corrected points have. One without any stays a
    group of its own, numbered after the `named` groups. Each corrected point then pulls its
    neighbourhood towards its own group, by label spreading (Zhou et al., 2004), with the weight of
    all the points of its cluster that it stands for.
    """
    known, count = np.flatnonzero(groups >= 0), clusters.max() + 1
    votes = np.zeros((count, named + count))
    np.add.at(votes, (clusters[known], groups[known]), 1)
    corrected_sizes = votes.sum(axis=1)
    untouched = np.flatnonzero(corrected_sizes == 0)
    votes[untouched, named + untouched] = 1
    sources = (votes / votes.sum(axis=1, keepdims=True))[clusters]  # [N, groups]
    weights = (np.bincount(clusters) / np.maximum(corrected_sizes, 1))[clusters[known], None]
    sources[known] += weights * (np.eye(named + count)[groups[known]] - sources[known])
    walk, scores = sparse.diags_array(1 / graph.sum(axis=1)) @ graph, sources
    for _ in range(STEPS):
        scores = (1 - REACH) * sources + REACH * (walk @ scores)
    return np.where(groups >= 0, groups, scores.argmax(axis=1))
