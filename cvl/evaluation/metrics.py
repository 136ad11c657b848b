"""Scores a trained CVL model on the test set (Section IV-D and IV-E)."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from common.data.images import Dataset, to_bytes
from common.views import planes
from cvl import prototypes
from cvl.config import PaperConfig
from cvl.evaluation import scores
from cvl.prototypes import Assignment

MOST_TRANSITIONS = 45  # All pairs of ten clusters.


def signs(assignment: Assignment, closest: np.ndarray) -> dict[str, float | None]:
    """Measures what Section IV-D says of a trained model, without using labels."""
    longest, sums = assignment.activations.max(axis=1), assignment.activations.sum(axis=1)
    return {
        "rule_agreement": float(np.mean(assignment.clusters == closest)),
        "winning_activation": float(longest.mean()),
        "losing_activation": float((sums - longest).mean() / (len(assignment.soft) - 1)),
        "silhouette": scores.silhouette(assignment.winning, assignment.clusters),
    }


def decoded_prototypes(assignment: Assignment, decode: Callable) -> np.ndarray:
    """Fig. 10a and b: 8-bit images [2, m, H, W, C]. An empty cluster's hard prototype is black."""
    hard = decode(assignment.hard)
    hard[assignment.sizes == 0] = 0
    return to_bytes(np.stack([hard, decode(assignment.soft)]))


def of_clusters(
    config: PaperConfig, data: Dataset, assignment: Assignment, closest: np.ndarray
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the metrics, and the arrays of Figs. 1 and 9, which need no decoder.

    `closest` [N] is the paper's second rule: the capsule that reconstructs each image best.
    """
    labels = data.test.labels
    rules = {"accuracy_activation": assignment.clusters, "accuracy_reconstruction": closest}
    metrics: dict[str, Any] = {}
    if labels is not None:
        metrics = {name: scores.accuracy(labels, clusters) for name, clusters in rules.items()}
    metrics |= scores.table_1(data.test.flat(), labels, assignment.clusters, config.num_clusters)
    arrays = {
        "clusters": assignment.clusters.astype(np.int32),
        "hard_prototypes": assignment.hard,
        "soft_prototypes": assignment.soft,
    }
    if labels is not None:
        means = [assignment.activations[labels == each].mean(axis=0) for each in np.unique(labels)]
        arrays |= {
            "labels": labels.astype(np.int32),
            "class_names": np.array(data.class_names),
            "class_activations": np.stack(means),
        }
    if config.tsne_images:
        arrays["tsne"] = planes.tsne(assignment.winning[: config.tsne_images], config.seed)
    return metrics | signs(assignment, closest), arrays


def evaluate(
    config: PaperConfig,
    data: Dataset,
    assignment: Assignment,
    closest: np.ndarray,
    decode: Callable,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns all that `of_clusters` does, and the pictures of Figs. 10 and 11."""
    metrics, arrays = of_clusters(config, data, assignment, closest)
    pairs = itertools.islice(
        itertools.combinations(range(len(assignment.soft)), 2), MOST_TRANSITIONS
    )
    steps = prototypes.transitions(assignment.soft, ends := np.array(list(pairs)))
    transitions = to_bytes(decode(steps.reshape(-1, config.capsule_dim)))
    return metrics, arrays | {
        "prototype_images": decoded_prototypes(assignment, decode),
        "transition_pairs": ends,
        "transition_images": transitions.reshape(*steps.shape[:2], *data.test.shape),
    }
