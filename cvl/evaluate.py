"""Scores a trained CVL model on the test set (Section IV-D and IV-E)."""

import itertools
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from common.data.images import Dataset, to_bytes
from cvl import projection, prototypes, scores
from cvl.config import CVLConfig

log = logging.getLogger(__name__)

MOST_TRANSITIONS = 45  # All pairs of ten clusters.


class Encoded(NamedTuple):
    capsules: np.ndarray  # [N, m, v]
    errors: np.ndarray  # [N, m]: Eq. 8 between each image and its own m reconstructions.


def accuracies(encoded: Encoded, labels: np.ndarray | None) -> dict[str, float]:
    """ACC under the paper's two rules of assignment. Neither is boosted."""
    if labels is None:
        return {}
    return {
        "accuracy_activation": scores.accuracy(labels, prototypes.assign(encoded.capsules)),
        "accuracy_reconstruction": scores.accuracy(labels, encoded.errors.argmin(axis=1)),
    }


def signs(encoded: Encoded) -> dict[str, float | None]:
    """What Section IV-D says of a trained model, in measures that need no label."""
    clusters, lengths = (
        prototypes.assign(encoded.capsules),
        prototypes.activations(encoded.capsules),
    )
    return {
        "rule_agreement": float(np.mean(clusters == encoded.errors.argmin(axis=1))),
        "winning_activation": float(lengths.max(axis=1).mean()),
        "losing_activation": float(np.sort(lengths, axis=1)[:, :-1].mean()),
        "silhouette": scores.silhouette(prototypes.winning(encoded.capsules), clusters),
    }


def decoded_prototypes(config: CVLConfig, capsules: np.ndarray, decode: Callable) -> np.ndarray:
    """Fig. 10a and b: 8-bit images [2, m, H, W, C]. An empty cluster's hard prototype is black."""
    hard = decode(prototypes.hard(capsules))
    hard[~np.isin(np.arange(len(hard)), prototypes.assign(capsules))] = 0
    return to_bytes(np.stack([hard, decode(prototypes.soft(capsules, config.prototype_weights))]))


def evaluate(
    config: CVLConfig, data: Dataset, encoded: Encoded, decode: Callable
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the metrics, and the arrays of Figs. 1, 9, 10 and 11."""
    capsules, labels = encoded.capsules, data.test.labels
    clusters = prototypes.assign(capsules)
    metrics = accuracies(encoded, labels) | scores.table_1(
        data.test.flat(), labels, clusters, config.num_clusters
    )
    metrics |= signs(encoded)

    if empty := [str(i) for i in np.setdiff1d(range(config.num_clusters), clusters)]:
        log.warning("These clusters win no image: %s. More epochs may fill them", ", ".join(empty))

    soft = prototypes.soft(capsules, config.prototype_weights)
    pairs = np.array(list(itertools.combinations(range(len(soft)), 2))[:MOST_TRANSITIONS])
    steps = prototypes.transitions(soft, pairs)
    transitions = to_bytes(decode(steps.reshape(-1, config.capsule_dim)))
    arrays = {
        "clusters": clusters.astype(np.int32),
        "hard_prototypes": prototypes.hard(capsules),
        "soft_prototypes": soft,
        "prototype_images": decoded_prototypes(config, capsules, decode),
        "transition_pairs": pairs,
        "transition_images": transitions.reshape(*steps.shape[:2], *data.test.shape),
    }
    if labels is not None:
        classes, lengths = np.unique(labels), prototypes.activations(capsules)
        arrays |= {
            "labels": labels.astype(np.int32),
            "class_names": np.array(data.class_names),
            "class_activations": np.stack([lengths[labels == c].mean(axis=0) for c in classes]),
        }
    if config.tsne_images:
        winners = prototypes.winning(capsules[: config.tsne_images])
        arrays["tsne"] = projection.tsne(winners, config.seed)
    return metrics, arrays
