"""Gives every row a cluster, from the clusters of the rows that the graph holds.

The graph leaves out copies, bursts, far outliers and most rows of a large input. Each of those
follows the vote of its nearest rows in the graph, who are the same for any cut.
"""

import dataclasses
from typing import Self

import numpy as np
from sklearn.neighbors import NearestNeighbors

from grouping.graph.partition import Graph

VOTERS = 5


@dataclasses.dataclass(frozen=True)
class Voters:
    nodes: np.ndarray  # [N, VOTERS]: places in the graph, the nearest first.
    weights: np.ndarray  # [N, VOTERS]. A row of the graph, or a copy of one, has a single voter.

    @classmethod
    def of(cls, graph: Graph, vectors: np.ndarray, originals: np.ndarray) -> Self:
        """Finds the voters of vectors [N, F]. A copy gets those of its original [N]."""
        shape = len(vectors), min(VOTERS, len(graph.rows))
        nodes, weights = np.zeros(shape, int), np.zeros(shape, np.float32)
        nodes[graph.rows, 0], weights[graph.rows, 0] = np.arange(len(graph.rows)), 1
        if len(others := np.setdiff1d(originals, graph.rows)):
            search = NearestNeighbors(n_neighbors=shape[1]).fit(graph.points)
            distances, nodes[others] = search.kneighbors(graph.space(vectors[others]))
            weights[others] = ((distances[:, :1] + 1e-6) / (distances + 1e-6)) ** 4
        return cls(nodes[originals], weights[originals])

    def vote(self, clusters: np.ndarray) -> np.ndarray:
        """Returns the cluster [N] of every row, given those [n] of the graph's rows."""
        choices = clusters[self.nodes]
        support = [(self.weights * (choices == each[:, None])).sum(axis=1) for each in choices.T]
        return choices[np.arange(len(choices)), np.argmax(support, axis=0)]
