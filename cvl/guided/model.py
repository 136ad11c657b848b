"""The guided model: CVL that is taught known clusters, and remembers them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import softmax

from common import tuning
from common.backend.xla import Tensor
from common.graph.memory import ClusterMemory, keys_of
from common.model import Terms
from cvl import losses
from cvl.guided import networks
from cvl.model import CVL, Step, loss_terms
from cvl.presets import CVLConfig
from cvl.prototypes import Assignment


def _keys(pixels: np.ndarray) -> np.ndarray:
    """Returns a hash [N] of each image, which is the same in 8 bits and in 16."""
    factor = np.uint16(65535 // np.iinfo(pixels.dtype).max)
    return keys_of(image * factor for image in pixels)


@keras.saving.register_keras_serializable("variational_capsules")
class GuidedCVL(CVL):
    """A batch of {"sources": …} may also hold their known "clusters" [B, k], which guide it."""

    config: CVLConfig
    config_type = CVLConfig
    make_encoder = staticmethod(networks.encoder)  # type: ignore[assignment]
    terms = (*CVL.terms, "guide_loss")
    memory = ClusterMemory()

    def objective(self, data: Any, training: bool) -> tuple[Terms, Step]:
        """Adds the cross-entropy of Eq. 11, with the known clusters as its targets."""
        if not isinstance(data, dict) or "clusters" not in data:
            return super().objective(data, training)
        members = ops.one_hot(data["clusters"], self.config.num_clusters)  # [B, k, m]
        step = self._guided_forward(data, members, training)
        targets = losses.target_distribution(members, step.shares)
        guide = {"guide_loss": losses.activation_loss(self.logits(step.activations), targets)}
        return self.with_total(guide | loss_terms(self.config, step), step), step

    def _guided_forward(self, data: Any, members: Tensor, training: bool) -> Step:
        """Lets the capsule of each source's cluster reconstruct it, in place of a winner."""
        if self.config.boosting or self.config.lambda_activation:  # Both need the contest of Eq. 8.
            return self.forward(data, training)
        samples = images, sources, _ = self.sample(data, training)
        capsules = self(images, training=training)
        errors = self.errors_of_members(capsules, members, sources, training)
        return self.step_of(samples, capsules, members, errors, training)

    @tuning.tuned("cvl.fast:errors_of_chosen")
    def errors_of_members(
        self, capsules: Tensor, members: Tensor, sources: Tensor, training: bool
    ) -> Tensor:
        """Returns each source's squared error [B, k] under the capsule of its own cluster."""
        errors = losses.squared_errors(self.decode_each(capsules, training), sources)  # [B, k, m]
        return ops.sum(members * errors, axis=-1)

    def logits(self, activations: Tensor) -> Tensor:
        return networks.logits(self.config, activations)

    def probabilities(self, pixels: np.ndarray, activations: np.ndarray) -> np.ndarray:
        """Returns the softmax [N, m] of the logits, or certainty where the graph gave an answer."""
        probabilities = softmax(np.asarray(self.logits(activations)), axis=1)
        known = self.stored_clusters(pixels)
        probabilities[known >= 0] = np.eye(self.config.num_clusters)[known[known >= 0]]
        return probabilities

    def remember(self, pixels: np.ndarray, clusters: np.ndarray) -> None:
        """Keeps the graph's answer for the images that it clustered."""
        self.memory = ClusterMemory.of(_keys(pixels), clusters)

    def stored_clusters(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the remembered cluster [N] of each image, or −1."""
        return self.memory.recall(_keys(pixels))

    def assign(self, pixels: np.ndarray, encode: Callable[[np.ndarray], Iterable]) -> Assignment:
        """Gives an image that the graph clustered the graph's answer, and any other its capsule."""
        known = self.stored_clusters(pixels)
        return Assignment.of(encode(pixels), self.config.prototype_weights, known)

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"clustered": self.memory.to_text()}

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        super().set_fitted_state(state)
        self.memory = ClusterMemory.from_text(state.get("clustered", ""))
