"""Scores a trained B-Caps model or VAE on the test set (Section IV-C to IV-E)."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import f1_score

from bcaps.config import BCapsConfig
from bcaps.evaluation import scores
from bcaps.evaluation.svm import SVM
from common.data.images import Dataset, to_bytes, to_unit
from common.views import planes

# Pixels span 1. The paper's values rest on 2, which scikit-image then assumed of any float image.
DATA_RANGES = {"ssim": 1.0, "ssim_paper": 2.0}
EXAMPLES_PER_CLASS = 4
MOST_CLASSES = 10
MAPPED = 2000  # Images on the map of a latent space that has to be projected.


class Reconstructed(NamedTuple):
    z: np.ndarray  # [N, L]
    images: np.ndarray  # [N, H, W, C]
    mu: np.ndarray  # [N, L]
    sigma: np.ndarray  # [N, L]


def _quality(originals: np.ndarray, reconstructions: np.ndarray, suffix: str) -> dict[str, float]:
    """Eq. 5 and 6: their means and standard deviations over the images."""
    values = {"mse": scores.mse(originals, reconstructions)}
    values |= {k: scores.ssim(originals, reconstructions, span) for k, span in DATA_RANGES.items()}
    means = {name + suffix: float(each.mean()) for name, each in values.items()}
    return means | {f"{name}{suffix}_std": float(each.std()) for name, each in values.items()}


def _example_rows(labels: np.ndarray | None, count: int) -> np.ndarray:
    """Rows [examples, columns] for the figures: a column shows the first images of a class."""
    if labels is None:
        return np.resize(np.arange(count), (EXAMPLES_PER_CLASS, min(count, MOST_CLASSES)))
    members = [np.flatnonzero(labels == c) for c in np.unique(labels)[:MOST_CLASSES]]
    return np.stack([np.resize(rows, EXAMPLES_PER_CLASS) for rows in members], axis=1)


def evaluate(
    config: BCapsConfig,
    data: Dataset,
    sampled: Reconstructed,
    expected: Reconstructed,
    svm: SVM | None,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the metrics, and the arrays of Figs. 2 to 6."""
    originals, labels = to_unit(data.test.pixels), data.test.labels
    metrics = _quality(originals, sampled.images, "")
    metrics |= _quality(originals, expected.images, "_expected")
    if svm and labels is not None:
        inputs = {"f1": sampled.images, "f1_expected": expected.images, "f1_original": originals}
        for name, images in inputs.items():  # Eq. 7
            predicted = svm.predict(images.reshape(len(images), -1))
            metrics[name] = float(f1_score(labels, predicted, average=config.f1_average))

    rows = _example_rows(labels, len(originals))
    mapped = expected.z[: MAPPED if config.latent_dim > 2 else None]
    arrays = {
        "originals": to_bytes(originals[rows]),
        "reconstructions": to_bytes(sampled.images[rows]),
        "latent_map": planes.project(mapped).astype(np.float16),
    }
    if labels is not None:
        names = np.array(data.class_names)
        arrays["labels"] = labels[: len(arrays["latent_map"])].astype(np.int32)
        arrays |= {"class_names": names, "example_names": names[labels[rows[0]]]}
    return metrics, arrays
