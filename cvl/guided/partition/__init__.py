"""The stage before training: embed each image, link it to its nearest, and cut that graph."""

from collections.abc import Callable

import numpy as np

from common.graph import bursts
from common.graph.neighbours import among, distinct, graph_of, nearest
from cvl.guided.partition import cut, embed
from cvl.presets import CVLConfig

ROUNDS = 3  # Near-copies bend an embedding that is fitted to them, and so hide others.


def centred(vectors: np.ndarray) -> np.ndarray:
    """Removes any scale or offset that would swamp the differences. No neighbour changes."""
    points = vectors / (max(vectors.max(), -vectors.min()) or np.float32(1))
    points -= points.mean(axis=0, dtype=np.float64)
    return points


def _clusters(
    rows: np.ndarray, describe: Callable, config: CVLConfig, random: np.random.Generator
) -> np.ndarray:
    """Returns each row's cluster [N]. Copies and bursts count once, and share a cluster."""
    kept, places = distinct(rows)
    for _ in range(ROUNDS):
        if len(kept) <= config.num_clusters:
            return places.astype(np.int32)
        points = centred(describe(rows if len(kept) == len(rows) else rows[kept]))
        distances, neighbours = nearest(points, config.neighbours)
        most = len(kept) // (3 * config.num_clusters)
        originals, new_places = distinct(bursts.groups(points, distances, neighbours, most))
        kept, places = kept[originals], new_places[places]
        if len(kept) > 0.95 * len(points):
            break
    edges = graph_of(among(originals, points, neighbours))
    return cut.of_graph(edges, config, random)[places]


def of_vectors(vectors: np.ndarray, config: CVLConfig, random: np.random.Generator) -> np.ndarray:
    """Returns each image's cluster [N], from any embeddings [N, F]."""
    return _clusters(vectors, lambda vectors: vectors, config, random)


def of_images(pixels: np.ndarray, config: CVLConfig, random: np.random.Generator) -> np.ndarray:
    """Returns each image's cluster [N], from the features that `embed` gives its pixels."""

    def describe(pixels: np.ndarray) -> np.ndarray:
        vectors = embed.of_images(pixels, str(config.graph_features), random)
        return embed.with_colours(vectors, pixels, config.num_clusters)

    return _clusters(pixels, describe, config, random)
