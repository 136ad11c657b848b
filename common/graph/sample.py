"""Chooses the rows that a clustering of vectors learns from, and fits their space."""

import logging
from typing import NamedTuple

import numpy as np

from common.errors import ConfigError, UserError
from common.graph import neighbours, space
from common.graph.space import Space

log = logging.getLogger(__name__)

MOST_ROWS = 10_000
RESOLUTION = 2.0**-14  # Scaled values are rounded to this, which removes the noise of arithmetic.


class Sample(NamedTuple):
    rows: np.ndarray  # [n]: their places in the input, in a random order. No two are equal.
    counts: np.ndarray  # [n]: the number of sampled rows that equal each.
    points: np.ndarray  # [n, D]
    space: Space
    scales: np.ndarray  # [F]: the divisor of each column.


def _shuffled(vectors: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Returns the rows in a random order, which depends neither on their places nor on units."""
    random = np.random.default_rng([seed, 2])
    lowest = vectors.min(axis=0).astype(np.float64)
    ranges = vectors.max(axis=0) - lowest
    direction = random.standard_normal(len(ranges)) / np.where(ranges > 0, ranges, 1)
    keys = np.concatenate([(block - lowest) @ direction for block in space.blocks(vectors)])
    return random.permutation(rows[np.argsort(keys[rows], kind="stable")])


def of(
    vectors: np.ndarray,
    originals: np.ndarray,
    seed: int,
    count: int | None,
    is_embedding: bool,
) -> Sample:
    """Samples vectors [N, F] for `count` clusters or for any number, and leaves out far outliers.

    The columns of an embedding share one scale, which keeps its geometry, and only its `originals`
    count. The columns of a table are standardised, and all its rows count, even equal ones.
    """
    if is_embedding:
        log.info("The vectors are an embedding, so all their features keep one scale")
    else:
        log.info("Each column is standardised, so that its unit does not matter")
        originals = np.arange(len(vectors))
    firsts = np.full(len(vectors), -1)
    firsts[originals] = originals[neighbours.first_equal_rows(vectors[row] for row in originals)]
    rows = firsts[_shuffled(vectors, originals, seed)]
    distinct = np.sort(np.unique(rows, return_index=True)[1])  # These are places in `rows`.
    if len(vectors) == 1:
        raise UserError("there is nothing to cluster, because the input holds only one sample")
    if len(distinct) < 2:
        raise UserError("there is nothing to cluster, because all rows or pictures are the same")
    if count and count > len(distinct):
        problem = f"must not exceed the {len(distinct):,} that differ from each other"
        raise ConfigError("num_clusters", problem)
    rows = rows[: max(MOST_ROWS, distinct[(count or 2) - 1] + 1)]
    distinct = distinct[distinct < len(rows)]
    centre = np.median(sample := vectors[rows].astype(np.float64), axis=0)
    sample -= centre
    if is_embedding:
        scales = np.full(len(centre), sample.std(axis=0).max() or 1)
    else:
        scales = space.column_scales(sample)
    sample = np.round(sample / scales / RESOLUTION) * RESOLUTION
    kept = distinct[~space.outliers(sample)[distinct]]
    kept = kept if len(kept) >= (count or 2) else distinct
    rows, counts, sample = rows[kept], np.bincount(rows)[rows[kept]], sample[kept]
    into = Space.for_graph(centre, scales, sample)
    if into.matrix.shape[0] > space.DIMENSIONS:
        sample = sample @ (into.matrix * np.where(np.isinf(scales), 0, scales)[:, None])
    return Sample(rows, counts, sample, into, scales)
