"""From vectors to clusters: duplicates, the space, the count, the graph's cut, and CVL."""

import dataclasses
import logging
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from common import neighbours
from common.errors import ConfigError, UserError
from common.runs.record import History
from common.training.steps import Batched
from cvl.photos import space, training
from cvl.photos.config import MOST_CLUSTERS, VectorConfig
from cvl.photos.cuts import Cuts
from cvl.photos.model import VectorCVL

log = logging.getLogger(__name__)

FITTED = 10_000  # The most vectors that are cut and trained on, or else 50 a cluster.
NEAR = 0.3  # Between the embeddings of near-duplicates. It is a cosine of 0.955.


class Grouping(NamedTuple):
    model: VectorCVL  # Its notes hold the space.
    history: History
    clusters: np.ndarray  # [N]
    confidence: np.ndarray  # [N]: the softmax of the model's logits, for that cluster.
    typicality: np.ndarray  # [N]: minus the distance from its cluster's mean.
    survey: neighbours.Survey
    by_count: dict[int, float]  # The silhouette of each count that was tried.
    cut: np.ndarray | None  # [N]: the graph's own answer, or −1 where it was not asked.


def _check(count: int | None, distinct: int) -> None:
    if distinct < 3:
        raise UserError(f"clustering needs 3 or more that differ, and there are {distinct}")
    if count and count > min(distinct, MOST_CLUSTERS):
        limit = f"the {distinct:,} that are no duplicates" if count > distinct else MOST_CLUSTERS
        raise ConfigError("num_clusters", f"must not exceed {limit}")


def group(
    vectors: np.ndarray,
    config: VectorConfig,
    find_count: bool = False,
    palettes: np.ndarray | None = None,
) -> Grouping:
    """Clusters vectors [N, F] into the config's number of clusters, or into as many as it finds.

    Pictures with `palettes` can be near-duplicates, and other vectors only exact ones.
    """
    count = None if find_count else config.num_clusters
    log.info("Finding the neighbours of %d vectors of %d features", *vectors.shape)
    if config.backbone:
        scales, survey = np.ones(vectors.shape[1]), neighbours.survey(vectors, NEAR, palettes)
    else:
        scales = space.column_scales(vectors[:: 1 + len(vectors) // FITTED])
        if scales.min() < scales.max():
            log.info("The columns' spreads differ widely, so each is standardised")
        survey = neighbours.survey(vectors / np.float32(scales))
    distinct = np.flatnonzero(survey.originals < 0)
    _check(count, len(distinct))
    rows = np.random.default_rng([config.seed, 2]).permutation(distinct)
    rows = rows[: max(FITTED, 50 * (count or 0))]
    into = space.Space.of(vectors[rows], scales, count or 0)
    points = into(vectors)

    cuts = Cuts(points[rows], config.seed)
    by_count = cuts.by_count() if find_count else {}
    if find_count:
        config = dataclasses.replace(config, num_clusters=max(by_count, key=by_count.__getitem__))
        log.info("Of %d counts, %d clusters score best", len(by_count), config.num_clusters)
    config, cut = config.resolved(), None
    if config.method == "guided":
        cut = np.full(len(vectors), -1)
        cut[rows] = cuts.best(config.num_clusters)
    guide = None if cut is None else cut[rows]
    model, history = training.fit(config, points[rows], guide, cuts.score)
    model.notes["space"] = into.to_json()

    chances = softmax(Batched(lambda x: model.logits(model(x)), 512)(points), axis=1)
    clusters, typicality = chances.argmax(axis=1), np.zeros(len(points))
    for members in (clusters == cluster for cluster in np.unique(clusters)):
        own = vectors[members] / scales.astype("f")  # Whole: what is odd lies outside the space.
        typicality[members] = -np.linalg.norm(own - own.mean(axis=0), axis=1)
    return Grouping(model, history, clusters, chances.max(1), typicality, survey, by_count, cut)
