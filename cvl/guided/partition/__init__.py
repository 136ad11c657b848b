"""The stage before training: embed each image, link it to its nearest, and cut that graph."""

from collections.abc import Callable

import numpy as np

from common.neighbours import nearest
from cvl.guided.config import GuidedConfig
from cvl.guided.partition import copies, cut, embed, graph

ROUNDS = 3  # Near-copies bend an embedding that is fitted to them, and so hide others.


def _clusters(
    rows: np.ndarray, describe: Callable, config: GuidedConfig, random: np.random.Generator
) -> np.ndarray:
    """Each row's cluster [N]. Copies and near-copies count once, and share their cluster."""
    kept, places = copies.distinct(rows)
    for _ in range(ROUNDS):
        if len(kept) <= config.num_clusters:
            return places.astype(np.int32)
        points = graph.centred(describe(rows if len(kept) == len(rows) else rows[kept]))
        distances, neighbours = nearest(points, config.neighbours)
        most = len(kept) // (3 * config.num_clusters)
        originals, among = copies.distinct(copies.groups(points, distances, neighbours, most))
        kept, places = kept[originals], among[places]
        if len(kept) > 0.95 * len(points):
            break
    edges = graph.of_neighbours(graph.among(originals, points, neighbours))
    return cut.of_graph(edges, config, random)[places]


def of_vectors(
    vectors: np.ndarray, config: GuidedConfig, random: np.random.Generator
) -> np.ndarray:
    """Each image's cluster [N], from any embeddings [N, F]."""
    return _clusters(vectors, lambda vectors: vectors, config, random)


def of_images(pixels: np.ndarray, config: GuidedConfig, random: np.random.Generator) -> np.ndarray:
    """The same from stored images [N, H, W, C], by `embed`."""

    def describe(pixels: np.ndarray) -> np.ndarray:
        vectors = embed.of_images(pixels, str(config.graph_features), random)
        return embed.with_colours(vectors, pixels, config.num_clusters)

    return _clusters(pixels, describe, config, random)
