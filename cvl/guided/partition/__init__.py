"""The stage before training: embed each image, link it to its nearest, and cut that graph."""

import numpy as np

from cvl.guided.config import GuidedConfig
from cvl.guided.partition import cut, graph


def of_vectors(
    vectors: np.ndarray, config: GuidedConfig, random: np.random.Generator
) -> np.ndarray:
    """Each image's cluster [N], from its vector [N, F]: that of `embed`, or any other."""
    return cut.of_graph(graph.of_vectors(vectors, config.neighbours), config, random)
