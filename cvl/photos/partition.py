"""Cuts vectors into clusters: it orders them, scales them, builds their graph and cuts that."""

import dataclasses
import logging

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from common.errors import ConfigError, UserError
from common.graph import bursts, neighbours
from common.graph.cuts import Cuts
from cvl.photos import space
from cvl.photos.config import MOST_CLUSTERS, VectorConfig
from cvl.photos.space import Space

log = logging.getLogger(__name__)

MOST_CUT = 10_000  # The graph holds a sample of at most this many rows.
RESOLUTION = 2.0**-14  # Scaled values are rounded to this, which removes the noise of arithmetic.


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


def _shuffled(vectors: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Returns the rows in a random order that depends on their values, and not on their places."""
    random = np.random.default_rng([seed, 2])
    direction = random.standard_normal(vectors.shape[1])
    keys = np.concatenate([block @ direction for block in space.blocks(vectors)])
    return random.permutation(rows[np.argsort(keys[rows], kind="stable")])


def _check_count(count: int | None, distinct: int) -> None:
    if distinct < 2:
        raise UserError("there is nothing to cluster, because all rows or pictures are the same")
    if count and count > min(distinct, MOST_CLUSTERS):
        limit = f"the {distinct:,} that are not duplicates" if count > distinct else MOST_CLUSTERS
        raise ConfigError("num_clusters", f"must not exceed {limit}")


def graph_of(
    vectors: np.ndarray,
    originals: np.ndarray,
    config: VectorConfig,
    count: int | None,
    required: np.ndarray,
) -> Graph:
    """Builds the graph of the `originals` among vectors [N, F], for `count` clusters or any.

    It leaves out far outliers and all but one picture of a burst, unless they are `required` [N].
    """
    _check_count(count, len(originals))
    rows = _shuffled(vectors, originals, config.seed)
    rows = rows[np.argsort(~required[rows], kind="stable")[: max(MOST_CUT, required.sum())]]
    centre = np.median(sample := vectors[rows].astype(np.float64), axis=0)
    sample -= centre
    if config.backbone:
        scales = np.full(len(centre), sample.std(axis=0).max() or 1)
    else:
        scales = space.column_scales(sample)
        if scales.min() < scales.max():
            log.info("The columns' spreads differ widely, so each column is standardised")
    sample = np.round(sample / scales / RESOLUTION) * RESOLUTION
    is_kept = ~space.far_rows(sample) | required[rows]
    if is_kept.sum() >= (count or 2):
        rows, sample = rows[is_kept], sample[is_kept]
    into = Space.for_graph(centre, scales, sample)
    if into.matrix.shape[0] > space.DIMENSIONS:
        sample = sample @ (into.matrix * np.where(np.isinf(scales), 0, scales)[:, None])
    if config.backbone:
        largest = len(rows) // (3 * (count or 10))
        numbers = bursts.groups(sample, *neighbours.nearest(sample, 20), largest)
        kept = np.union1d(neighbours.distinct(numbers)[0], np.flatnonzero(required[rows]))
        rows, sample = rows[kept], sample[kept]
    return Graph(rows, sample, into, scales, Cuts(sample))


def cut(graph: Graph, count: int | None) -> Cut:
    """Cuts the graph into `count` clusters, or into as many as score best."""
    cuts = graph.cuts
    scores = {} if count else cuts.scores_by_count(MOST_CLUSTERS)
    clusters = cuts.into(count or max(scores, key=scores.__getitem__))
    is_clear = cuts.is_clear(clusters)
    if not is_clear and not count:  # The scores then say nothing, so it splits as little as it can.
        clusters = cuts.into(2)
    return Cut(clusters, is_clear, scores)
