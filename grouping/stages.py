"""Joins the stages that cluster vectors: the graph, its cut, corrections, and the model."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from common.errors import ConfigError
from common.graph import neighbours, space, spectral
from common.graph.duplicates import Duplicates
from common.graph.memory import ClusterMemory
from grouping.config import GroupingConfig
from grouping.graph import partition, prototypes
from grouping.inputs.sources import Source
from grouping.models.preparation import Preparation
from grouping.review import spreading
from grouping.review.corrections import Corrections

log = logging.getLogger(__name__)

UNCLEAR = (
    "There is no clear cluster structure: these groups are no better separated than the parts of a "
    "single blob would be."
)
SAFE_LEAD = 0.02  # Rounding cannot change a vote that is won by this share.


@dataclasses.dataclass(frozen=True)
class Grouping:
    """The result for N pictures or rows."""

    model: Any  # A `PrototypeVote`, or with the paper's method a `GroupingCVL`.
    clusters: np.ndarray  # [N]
    confidence: np.ndarray  # [N]: the model's probability for that cluster.
    typicality: np.ndarray  # [N]: the negated distance from that cluster's mean.
    duplicates: Duplicates
    surroundings: neighbours.Surroundings
    graph: partition.Graph
    cut: partition.Cut


def memory_keys(keys: Sequence[str]) -> np.ndarray:
    """Shortens the keys of a source to those under which a model remembers its rows."""
    return np.array([int(key[:16], 16) for key in keys], np.uint64)


def _corrected_cut(
    graph: partition.Graph, cut: partition.Cut, corrected: np.ndarray, originals: np.ndarray
) -> np.ndarray:
    """Returns the group [N] of each row that the graph or a correction decides, or else −1."""
    groups, is_corrected = np.full(len(originals), -1), corrected >= 0
    groups[originals[is_corrected]] = corrected[is_corrected]
    if is_corrected.any():
        groups[graph.rows] = spreading.corrected(
            graph.cuts.graph, cut.clusters, groups[graph.rows], corrected.max() + 1
        )
    else:
        groups[graph.rows] = cut.clusters
    return np.where(is_corrected, corrected, groups[originals])


def _own_and_rival_shares(model: Any, points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Returns the share of the vote for each point's cluster, and for the next best: [2, N]."""
    shares = []
    for block, own in zip(space.blocks(points), space.blocks(clusters), strict=True):
        scores, places = model.scores(block), (np.arange(len(own)), own)
        own_shares, scores[places] = scores[places], 0
        shares.append([own_shares, scores.max(axis=1)])
    return np.concatenate(shares, axis=1)


def _by_graph(
    source: Source,
    config: GroupingConfig,
    preparation: Preparation,
    graph: partition.Graph,
    groups: np.ndarray,
    names: list[str],
    originals: np.ndarray,
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Returns the model, and the cluster [N] and the confidence [N] of every row.

    A row keeps its group [N] unless that is −1, in which case the vote places it. The model
    remembers each row that the vote alone would place elsewhere. The first groups have `names`.
    """
    from grouping.models.vote import PrototypeVote

    points, is_open = graph.space(source.vectors), groups < 0
    # Two copies may have been put into different groups, of which the graph holds only one.
    strays = np.flatnonzero(~is_open & ~np.isin(groups, groups[graph.rows]))
    used, clusters = np.unique(np.where(is_open, groups.max(), groups), return_inverse=True)
    means, owners = prototypes.of_clusters(
        np.concatenate([graph.points, points[strays]]), clusters[np.append(graph.rows, strays)]
    )
    config = dataclasses.replace(config, num_clusters=max(2, len(used))).resolved()
    model = PrototypeVote(config, preparation, len(means))
    model.set_weights([means, owners])
    if is_open.any():
        votes = [model.scores(block).argmax(axis=1) for block in space.blocks(points[is_open])]
        clusters[is_open] = np.concatenate(votes)
        clusters[is_open] = clusters[originals[is_open]]  # A copy follows its original.

    largest_first = np.argsort(-np.bincount(clusters), kind="stable")
    clusters = largest_first.argsort()[clusters]
    model.owners.assign(largest_first.argsort()[owners])
    confidence, rival = _own_and_rival_shares(model, points, clusters)
    doubtful = np.flatnonzero(confidence < rival + SAFE_LEAD)
    named = [names[group] if group < len(names) else "" for group in used[largest_first]]
    model.preparation = dataclasses.replace(
        preparation,
        memory=ClusterMemory.of(memory_keys(source.remembered_keys)[doubtful], clusters[doubtful]),
        groups=_with_defaults(named) if names else None,
    )
    return model, clusters, confidence


def _with_defaults(names: list[str]) -> list[str]:
    """Calls each unnamed group after its number, in a way that no named group is called."""
    complete = []
    for number, name in enumerate(names):
        default = f"Group {number}"
        while default in names:
            default += " (new)"
        complete.append(name or default)
    return complete


def _by_network(
    source: Source, config: GroupingConfig, preparation: Preparation, graph: partition.Graph
) -> tuple[Any, np.ndarray]:
    """Trains the paper's method. Returns the model and its probabilities [N, m]."""
    from cvl.vectors import network
    from grouping.models.capsules import GroupingCVL

    into = graph.space.for_network(graph.points)
    points = into(source.vectors)
    model, _ = network.train(config, points[graph.rows], GroupingCVL)
    model.preparation = dataclasses.replace(preparation, space=into)
    return model, model.probabilities(points)


def _typicality(scaled: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    members = spectral.one_hot(clusters)
    means = members.T @ scaled / np.maximum(members.sum(axis=0), 1)[:, None]
    pairs = zip(space.blocks(scaled), space.blocks(clusters), strict=True)
    return -np.concatenate([np.linalg.norm(block - means[own], axis=1) for block, own in pairs])


def group(
    source: Source,
    duplicates: Duplicates,
    config: GroupingConfig,
    count: int | None,
    backbone_digest: str | None = None,
    corrections: Corrections | None = None,
) -> Grouping:
    """Clusters the source into `count` clusters, or into as many as it finds."""
    corrections, originals = corrections or Corrections(), duplicates.originals
    corrected, names = corrections.numbered(source.keys)
    if names and config.method == "paper":
        raise ConfigError("method", "must be guided for a grouping that has corrections")
    required = np.isin(np.arange(len(originals)), originals[corrected >= 0])
    log.info("Building the neighbour graph of %d vectors of %d features", *source.vectors.shape)
    graph = partition.graph_of(source.vectors, np.unique(originals), config, count, required)
    cut = partition.cut(graph, count)
    preparation = Preparation(graph.space, source.columns, backbone_digest)
    if config.method == "paper":
        config = dataclasses.replace(config, num_clusters=int(cut.clusters.max()) + 1).resolved()
        model, probabilities = _by_network(source, config, preparation, graph)
        clusters, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    else:
        groups = _corrected_cut(graph, cut, corrected, originals)
        model, clusters, confidence = _by_graph(
            source, config, preparation, graph, groups, names, originals
        )
    # What makes a row unusual may lie outside the principal components, so all features count.
    centre, blocks = graph.space.centre, space.blocks(source.vectors)
    scaled = np.concatenate([np.float32((block - centre) / graph.scales) for block in blocks])
    surroundings = neighbours.surroundings(scaled, originals)
    typicality = _typicality(scaled, clusters)
    return Grouping(model, clusters, confidence, typicality, duplicates, surroundings, graph, cut)
