"""Scores a trained CVL model on the test set (Section IV-D and IV-E)."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from common.data.images import Dataset, to_bytes
from common.views import planes
from cvl import prototypes
from cvl.config import CVLConfig
from cvl.evaluation import scores
from cvl.prototypes import Assignment

MOST_TRANSITIONS = 45  # All pairs of ten clusters.


def signs(found: Assignment, closest: np.ndarray) -> dict[str, float | None]:
    """What Section IV-D says of a trained model, in measures that need no label."""
    longest, sums = found.activations.max(axis=1), found.activations.sum(axis=1)
    return {
        "rule_agreement": float(np.mean(found.clusters == closest)),
        "winning_activation": float(longest.mean()),
        "losing_activation": float((sums - longest).mean() / (len(found.soft) - 1)),
        "silhouette": scores.silhouette(found.winning, found.clusters),
    }


def decoded_prototypes(found: Assignment, decode: Callable) -> np.ndarray:
    """Fig. 10a and b: 8-bit images [2, m, H, W, C]. An empty cluster's hard prototype is black."""
    hard = decode(found.hard)
    hard[found.sizes == 0] = 0
    return to_bytes(np.stack([hard, decode(found.soft)]))


def evaluate(
    config: CVLConfig, data: Dataset, found: Assignment, closest: np.ndarray, decode: Callable
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the metrics, and the arrays of Figs. 1, 9, 10 and 11.

    `closest` [N] is the paper's second rule: the capsule that reconstructs each image best.
    """
    labels = data.test.labels
    rules = {"accuracy_activation": found.clusters, "accuracy_reconstruction": closest}
    metrics: dict[str, Any] = {}
    if labels is not None:
        metrics = {name: scores.accuracy(labels, clusters) for name, clusters in rules.items()}
    metrics |= scores.table_1(data.test.flat(), labels, found.clusters, config.num_clusters)

    pairs = itertools.islice(itertools.combinations(range(len(found.soft)), 2), MOST_TRANSITIONS)
    steps = prototypes.transitions(found.soft, ends := np.array(list(pairs)))
    transitions = to_bytes(decode(steps.reshape(-1, config.capsule_dim)))
    arrays = {
        "clusters": found.clusters.astype(np.int32),
        "hard_prototypes": found.hard,
        "soft_prototypes": found.soft,
        "prototype_images": decoded_prototypes(found, decode),
        "transition_pairs": ends,
        "transition_images": transitions.reshape(*steps.shape[:2], *data.test.shape),
    }
    if labels is not None:
        means = [found.activations[labels == each].mean(axis=0) for each in np.unique(labels)]
        arrays |= {
            "labels": labels.astype(np.int32),
            "class_names": np.array(data.class_names),
            "class_activations": np.stack(means),
        }
    if config.tsne_images:
        arrays["tsne"] = planes.tsne(found.winning[: config.tsne_images], config.seed)
    return metrics | signs(found, closest), arrays
