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
from grouping.voters import Voters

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
    voters: Voters

    def into(self, count: int) -> np.ndarray:
        """Returns the clusters [N] that a run with this count and no corrections gives."""
        return _by_size(self.voters.vote(self.graph.cuts.into(count)))[0]


def memory_keys(keys: Sequence[str]) -> np.ndarray:
    """Shortens the keys of a source to those under which a model remembers its rows."""
    return np.array([int(key[:16], 16) for key in keys], np.uint64)


def _by_size(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers groups [N] from 0 by falling size. Also returns the old number of each."""
    used, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    largest_first = np.argsort(-sizes, kind="stable")
    return largest_first.argsort()[places], used[largest_first]


def _own_and_rival_shares(model: Any, points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Returns the share of the vote for each point's cluster, and for the next best: [2, N]."""
    shares = []
    for block, own in zip(space.blocks(points), space.blocks(clusters), strict=True):
        scores, places = model.scores(block), (np.arange(len(own)), own)
        own_shares, scores[places] = scores[places], 0
        shares.append([own_shares, scores.max(axis=1)])
    return np.concatenate(shares, axis=1)


def _model_of(
    source: Source,
    config: GroupingConfig,
    preparation: Preparation,
    graph: partition.Graph,
    clusters: np.ndarray,
) -> tuple[Any, np.ndarray]:
    """Returns the model of the clusters [N], and its confidence [N] in that of every row.

    The model remembers each row that its vote alone would place elsewhere.
    """
    from grouping.models.vote import PrototypeVote

    points = graph.space(source.vectors)
    # A person may have made a group of rows that the graph lacks, such as copies.
    strays = np.flatnonzero(~np.isin(clusters, clusters[graph.rows]))
    means, owners = prototypes.of_clusters(
        np.concatenate([graph.points, points[strays]]), clusters[np.append(graph.rows, strays)]
    )
    config = dataclasses.replace(config, num_clusters=int(clusters.max()) + 1).resolved()
    model = PrototypeVote(config, preparation, len(means))
    model.set_weights([means, owners])
    confidence, rival = _own_and_rival_shares(model, points, clusters)
    doubtful = np.flatnonzero(confidence < rival + SAFE_LEAD)
    memory = ClusterMemory.of(memory_keys(source.remembered_keys)[doubtful], clusters[doubtful])
    model.preparation = dataclasses.replace(preparation, memory=memory)
    return model, confidence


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
    model, _ = network.train(config, points[graph.rows], GroupingCVL, counts=graph.counts)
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
    is_regrouped = bool(corrections.saved or corrections.listed)
    if is_regrouped and config.method == "paper":
        raise ConfigError("method", "must be guided for a grouping that has corrections")
    log.info("Building the neighbour graph of %d vectors of %d features", *source.vectors.shape)
    # No correction shapes the graph, so that a count gives the same clusters in every run.
    graph = partition.graph_of(source, np.unique(originals), config, count)
    cut, voters = partition.cut(graph, count), Voters.of(graph, source.vectors, originals)
    preparation = Preparation(graph.space, source.columns, backbone_digest)
    if config.method == "paper":
        config = dataclasses.replace(config, num_clusters=int(cut.clusters.max()) + 1).resolved()
        model, probabilities = _by_network(source, config, preparation, graph)
        clusters, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    else:
        clusters, _ = _by_size(voters.vote(cut.clusters))
        if is_regrouped:
            groups, names = spreading.corrected(graph, voters, clusters, corrections)
            clusters, used = _by_size(groups)
            named = _with_defaults([names[each] if each < len(names) else "" for each in used])
            preparation = dataclasses.replace(preparation, groups=named)
        model, confidence = _model_of(source, config, preparation, graph, clusters)
    # What makes a row unusual may lie outside the principal components, so all features count.
    centre, blocks = graph.space.centre, space.blocks(source.vectors)
    scaled = np.concatenate([np.float32((block - centre) / graph.scales) for block in blocks])
    duplicates = corrections.choose_copies(duplicates)
    surroundings = neighbours.surroundings(scaled, duplicates.originals)
    typicality = _typicality(scaled, clusters)
    return Grouping(
        model, clusters, confidence, typicality, duplicates, surroundings, graph, cut, voters
    )
