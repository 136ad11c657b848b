"""Ours: how CVL's clusters by activation hold under noise and attacks."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from common import attacks
from common.backend.xla import Tensor
from common.data.images import Images, to_unit
from common.training.steps import Batched
from cvl.evaluation import scores
from cvl.model import CVL


def curves(model: CVL, test: Images, strengths: Sequence[float]) -> list[dict]:
    """Scores the share of images that keep their cluster, and with labels also the accuracy.

    An attack reads no label: it pushes each image out of the cluster that it has when clean. So an
    image counts as right only if it keeps that cluster, and that cluster is matched to its class.
    """

    def logits(images: Tensor) -> Tensor:
        return model.activations(model(images))  # They are the logits of Eq. 11.

    def rivals_lead(images: Tensor, clusters: Tensor) -> Tensor:
        values = logits(images)
        is_own = ops.one_hot(clusters, values.shape[1], dtype="bool")
        rival = ops.max(ops.where(is_own, -np.inf, values), axis=1)
        return rival - ops.sum(ops.where(is_own, values, 0.0), axis=1)

    clean, all_logits = to_unit(test.pixels), Batched(logits, 128)
    clusters = all_logits(clean).argmax(axis=1)
    is_right = None if test.labels is None else scores.is_right(test.labels, clusters)

    def score(images: np.ndarray) -> dict[str, float]:
        is_kept = all_logits(images).argmax(axis=1) == clusters
        accuracy = {} if is_right is None else {"accuracy": float(np.mean(is_kept & is_right))}
        return accuracy | {"same_cluster": float(is_kept.mean())}

    return attacks.curves(rivals_lead, score, clean, clusters, strengths)
