"""Cuts vectors into clusters: it builds the graph of a sample of them, and cuts that."""

import dataclasses
from collections.abc import Callable

import numpy as np

from common.errors import ConfigError
from common.graph import bursts, neighbours, sample
from common.graph.space import Space, looks_like_embedding
from grouping.config import MOST_CLUSTERS, GroupingConfig
from grouping.graph.cuts import Cuts
from grouping.inputs.sources import Source

LARGEST_BURST = 1 / 30  # A tight set with a larger share of the pictures is a cluster.
MANY_DIMENSIONS = 32  # Points with this many are taken to form no long shapes, such as rings.


@dataclasses.dataclass(frozen=True)
class Graph:
    """The rows whose neighbour graph is cut, in their space."""

    rows: np.ndarray  # [n]: their places in the input.
    counts: np.ndarray  # [n]: the number of equal rows that each stands for.
    points: np.ndarray  # [n, D]
    space: Space
    scales: np.ndarray  # [F]: the divisor of each column.
    cuts: Cuts


@dataclasses.dataclass(frozen=True)
class Cut:
    clusters: np.ndarray  # [n]: the cluster of each row of the graph.
    is_clear: bool  # The clusters are better separated than those of a single blob would be.
    scores_by_count: dict[int, float]  # It is empty if the count was given.


def graph_of(
    source: Source, originals: np.ndarray, config: GroupingConfig, count: int | None
) -> Graph:
    """Builds the graph of the `originals` among the source's N pictures or rows.

    It leaves out far outliers, and all but one of a burst of pictures or of a set of equal rows.
    The graph is the same for every `count`, unless that would leave it with too few rows.
    """
    if count and count > MOST_CLUSTERS:
        raise ConfigError("num_clusters", f"must not exceed {MOST_CLUSTERS}")
    is_stated = bool(config.backbone) or source.is_embedding
    is_embedding = is_stated or looks_like_embedding(source.vectors, source.columns)
    rows, counts, points, space, scales = sample.of(
        source.vectors, originals, config.seed, count, is_embedding
    )
    if config.backbone:
        largest = int(LARGEST_BURST * len(rows))
        numbers = bursts.groups(points, *neighbours.nearest(points, 20), largest)
        kept = neighbours.distinct(numbers)[0]
        if len(kept) >= (count or 2):
            rows, counts, points = rows[kept], counts[kept], points[kept]
    return Graph(rows, counts, points, space, scales, Cuts(points, counts))


def _scored_cut(cuts: Cuts, score: Callable[[int], float]) -> Cut:
    scores = {count: score(count) for count in cuts.counts_to_try(MOST_CLUSTERS)}
    clusters = cuts.into(max(scores, key=scores.__getitem__))
    return Cut(clusters, cuts.is_clear(clusters), scores)


def cut(graph: Graph, count: int | None) -> Cut:
    """Cuts the graph into `count` clusters, or into as many as score best.

    A count always gives the same clusters, whether it was asked for or chosen.

    The eigengap rewards the coarsest clean split. That suits shapes in a few dimensions, but in a
    library of photographs it would only part the animals from the landscapes. So in many
    dimensions the modularity chooses, unless what it finds are the parts of one large blob.
    """
    cuts = graph.cuts
    if count:
        clusters = cuts.into(count)
        return Cut(clusters, cuts.is_clear(clusters), {})
    if graph.points.shape[1] >= MANY_DIMENSIONS:
        fine = _scored_cut(cuts, cuts.modularity_score)
        if fine.is_clear:
            return fine
    coarse = _scored_cut(cuts, cuts.eigengap_score)
    # Without clear structure the scores say nothing, so it splits as little as it can.
    return coarse if coarse.is_clear else dataclasses.replace(coarse, clusters=cuts.into(2))
