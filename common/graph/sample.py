"""Chooses the rows that a clustering of vectors learns from, and fits their space."""

import logging
from typing import NamedTuple

import numpy as np

from common.errors import ConfigError, UserError
from common.graph import space
from common.graph.space import Space

log = logging.getLogger(__name__)

MOST_ROWS = 10_000
RESOLUTION = 2.0**-14  # Scaled values are rounded to this, which removes the noise of arithmetic.


class Sample(NamedTuple):
    rows: np.ndarray  # [n]: their places in the input, in a random order.
    points: np.ndarray  # [n, D]
    space: Space
    scales: np.ndarray  # [F]: the divisor of each column.


def _shuffled(vectors: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Returns the rows in a random order that depends on their values, and not on their places."""
    random = np.random.default_rng([seed, 2])
    direction = random.standard_normal(vectors.shape[1])
    keys = np.concatenate([block @ direction for block in space.blocks(vectors)])
    return random.permutation(rows[np.argsort(keys[rows], kind="stable")])


def of(
    vectors: np.ndarray,
    originals: np.ndarray,
    seed: int,
    count: int | None,
    required: np.ndarray,
    one_scale: bool = False,
) -> Sample:
    """Samples the `originals` among vectors [N, F], for `count` clusters or for any number.

    It leaves out far outliers, unless they are `required` [N]. Embeddings have `one_scale` for all
    their columns, whereas those of a table may be in different units.
    """
    if len(originals) < 2:
        raise UserError("there is nothing to cluster, because all rows or pictures are the same")
    if count and count > len(originals):
        problem = f"must not exceed the {len(originals):,} that are not duplicates"
        raise ConfigError("num_clusters", problem)
    rows = _shuffled(vectors, originals, seed)
    rows = rows[np.argsort(~required[rows], kind="stable")[: max(MOST_ROWS, required.sum())]]
    centre = np.median(sample := vectors[rows].astype(np.float64), axis=0)
    sample -= centre
    if one_scale:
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
    return Sample(rows, sample, into, scales)
