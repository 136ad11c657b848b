"""The guided model: CVL with sharper logits, which remembers the clusters that it was taught."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from common.backend.xla import Tensor
from common.graph.memory import ClusterMemory, keys_of
from common.layers import length
from cvl.guided import networks
from cvl.model import CVL
from cvl.presets import CVLConfig


def _keys(pixels: np.ndarray) -> np.ndarray:
    """Returns a hash [N] of each image, which is the same in 8 bits and in 16."""
    factor = np.uint16(65535 // np.iinfo(pixels.dtype).max)
    return keys_of(image * factor for image in pixels)


@keras.saving.register_keras_serializable("variational_capsules")
class GuidedCVL(CVL):
    config: CVLConfig
    config_type = CVLConfig
    make_encoder = staticmethod(networks.encoder)  # type: ignore[assignment]
    memory = ClusterMemory()

    def logits(self, capsules: Tensor) -> Tensor:
        """Scales the lengths, which lie below 1. Those of the plain head are probabilities."""
        lengths = length(capsules)
        return ops.log(lengths) if self.config.head == "plain" else self.config.sharpness * lengths

    def remember(self, pixels: np.ndarray, clusters: np.ndarray) -> None:
        """Keeps the graph's answer for the images that it clustered."""
        self.memory = ClusterMemory.of(_keys(pixels), clusters)

    def stored_clusters(self, pixels: np.ndarray) -> np.ndarray:
        return self.memory.recall(_keys(pixels))

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"clustered": self.memory.to_text()}

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        super().set_fitted_state(state)
        self.memory = ClusterMemory.from_text(state.get("clustered", ""))
