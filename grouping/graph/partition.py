"""Cuts vectors into clusters: it builds the graph of a sample of them, and cuts that."""

import dataclasses

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from common.errors import ConfigError
from common.graph import bursts, neighbours, sample
from common.graph.space import Space
from grouping.config import MOST_CLUSTERS, GroupingConfig
from grouping.graph.cuts import Cuts
from grouping.inputs.sources import Source

LARGEST_BURST = 1 / 30  # A tight set with a larger share of the pictures is a cluster.


@dataclasses.dataclass(frozen=True)
class Graph:
    """The rows whose neighbour graph is cut, in their space."""

    rows: np.ndarray  # [n]: their places in the input.
    points: np.ndarray  # [n, D]
    space: Space
    scales: np.ndarray  # [F]: the divisor of each column.
    cuts: Cuts

    def nearest_rows(self, vectors: np.ndarray) -> np.ndarray:
        """Returns, for each of the input's vectors [N, F], the nearest point of the graph."""
        nearest = np.full(len(vectors), -1)
        nearest[self.rows] = np.arange(len(self.rows))
        if (others := nearest < 0).any():
            nearest[others] = pairwise_distances_argmin(self.space(vectors)[others], self.points)
        return nearest


@dataclasses.dataclass(frozen=True)
class Cut:
    clusters: np.ndarray  # [n]: the cluster of each row of the graph.
    is_clear: bool  # The clusters are better separated than those of a single blob would be.
    scores_by_count: dict[int, float]  # It is empty if the count was given.


def graph_of(
    source: Source | np.ndarray,
    originals: np.ndarray,
    config: GroupingConfig,
    count: int | None,
    required: np.ndarray,
) -> Graph:
    """Builds the graph of the `originals` among the source's N pictures or rows.

    It leaves out far outliers and all but one picture of a burst, unless they are `required` [N].
    The graph is the same for every `count`, unless that would leave it with too few rows.
    """
    vectors = source.vectors if isinstance(source, Source) else source
    if count and count > MOST_CLUSTERS:
        raise ConfigError("num_clusters", f"must not exceed {MOST_CLUSTERS}")
    rows, points, space, scales = sample.of(
        vectors, originals, config.seed, count, required, one_scale=bool(config.backbone)
    )
    if config.backbone:
        largest = int(LARGEST_BURST * len(rows))
        numbers = bursts.groups(points, *neighbours.nearest(points, 20), largest)
        kept = np.union1d(neighbours.distinct(numbers)[0], np.flatnonzero(required[rows]))
        if len(kept) >= (count or 2):
            rows, points = rows[kept], points[kept]
    return Graph(rows, points, space, scales, Cuts(points))


def cut(graph: Graph, count: int | None) -> Cut:
    """Cuts the graph into `count` clusters, or into as many as score best.

    A count always gives the same clusters, whether it was asked for or chosen.
    """
    cuts = graph.cuts
    scores = {} if count else cuts.scores_by_count(MOST_CLUSTERS)
    clusters = cuts.into(count or max(scores, key=scores.__getitem__))
    is_clear = cuts.is_clear(clusters)
    if not is_clear and not count:  # The scores then say nothing, so it splits as little as it can.
        clusters = cuts.into(2)
    return Cut(clusters, is_clear, scores)
