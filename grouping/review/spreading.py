"""Turns clusters into the groups that a person's corrections ask for."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from grouping.graph.partition import Graph
from grouping.review.corrections import Corrections
from grouping.voters import Voters

REACH = 0.9  # At each step, a point takes this share of its scores from its neighbours.
STEPS = 50
MOVED_WEIGHT = 1 / (1 - REACH)  # With this weight, a point takes only near neighbours along.


def spread(
    graph: sparse.csr_array, clusters: np.ndarray, groups: np.ndarray, is_moved: np.ndarray
) -> np.ndarray:
    """Returns each point's group [n], given its cluster [n] and its known group [n] or −1.

    A cluster starts with the mix of groups that its known points have, and one without any stays as
    it is. Each known point then pulls its neighbourhood towards its own group, by label spreading
    (Zhou et al., 2004), with the weight of all the points of its cluster that it stands for. A
    point that `is_moved` [n] stands for none, because it has only left its cluster.
    """
    count = max(clusters.max(), groups.max()) + 1
    is_known, votes = groups >= 0, np.zeros((count, count))
    np.add.at(votes, (clusters[is_known & ~is_moved], groups[is_known & ~is_moved]), 1)
    known_sizes = votes.sum(axis=1)
    votes += np.diag(known_sizes == 0)
    sources = (votes / votes.sum(axis=1, keepdims=True))[clusters]  # [n, count]
    stands_for = np.bincount(clusters, minlength=count) / np.maximum(known_sizes, 1)
    weights = np.where(is_moved, MOVED_WEIGHT, stands_for[clusters])[is_known, None]
    sources[is_known] += weights * (np.eye(count)[groups[is_known]] - sources[is_known])
    walk, scores = sparse.diags_array(1 / graph.sum(axis=1)) @ graph, sources
    for _ in range(STEPS):
        scores = (1 - REACH) * sources + REACH * (walk @ scores)
    return np.where(is_known, groups, scores.argmax(axis=1))


def _followed(
    graph: Graph, voters: Voters, clusters: np.ndarray, known: np.ndarray, is_moved: np.ndarray
) -> np.ndarray:
    """Returns every row's group [N]: its `known` one [N], or else that of the rows near it."""
    # A known row that the graph lacks speaks through its nearest there, unless that is known too.
    speakers, rows = graph.rows.copy(), np.flatnonzero(known >= 0)
    speakers[voters.nodes[rows, 0]] = rows
    speakers = np.where(known[graph.rows] >= 0, graph.rows, speakers)
    groups = spread(graph.cuts.graph, clusters[graph.rows], known[speakers], is_moved[speakers])
    return np.where(known >= 0, known, voters.vote(groups))


def corrected(
    graph: Graph, voters: Voters, clusters: np.ndarray, corrections: Corrections
) -> tuple[np.ndarray, list[str]]:
    """Returns each row's group [N], given its cluster [N], and the names of the first groups.

    Rows that the gallery saved stay in their groups, and new rows follow them. Listed rows then
    take similar rows along, but none whose group the person has decided.
    """
    names = sorted({*corrections.saved.values(), *corrections.listed.values()})
    numbers = {name: number for number, name in enumerate(names)}

    def numbered(named: Mapping[int, str]) -> np.ndarray:
        groups = np.full(len(clusters), -1)
        groups[list(named)] = [numbers[name] for name in named.values()]
        return groups

    saved, listed = numbered(corrections.saved), numbered(corrections.listed)
    groups, is_saved = len(names) + clusters, saved >= 0
    if is_saved.all():
        return saved, names
    if is_saved.any():
        groups = _followed(graph, voters, groups, saved, np.zeros_like(is_saved))
    if not corrections.listed:
        return groups, names

    # A group that the person named or merged holds its ground, through its rows in the graph.
    holding = [row for row, how in corrections.decided.items() if how != "moved"]
    known, anchors = listed.copy(), np.intersect1d(np.array(holding, int), graph.rows)
    known[anchors] = saved[anchors]
    is_moved = np.isin(listed, saved[is_saved])
    after = _followed(graph, voters, groups, known, is_moved)
    # Spreading also smooths the borders of groups that no listed row has to do with.
    is_renamed = np.isin(groups, groups[(listed >= 0) & ~is_moved])
    may_change = ~is_saved | is_renamed | np.isin(after, listed)
    may_change[list(corrections.decided)] = False
    return np.where(may_change, after, groups), names
