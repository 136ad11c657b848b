"""CVL as a scikit-learn clusterer."""

import os
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClusterMixin

from common import saving, stored_models
from common.estimator import ImageEstimator
from common.vectors import length
from common.xla import Tensor
from cvl import presets
from cvl.guided import heads
from cvl.model import CVL


class CVLClusterer(ClusterMixin, ImageEstimator):
    """Clusters images without labels, one capsule per cluster.

    A parameter left at None takes the default of `CVLConfig`.

    Args:
        n_clusters: m, the number of capsules.
        preset: "paper" is CVL. "guided" is ours: a neighbour graph guides the same network.
        epochs, alpha, batch_size, learning_rate: as in `CVLConfig`.
        random_state: its `seed`.
        image_shape, image_size, pixel_max: how to read X, as in `CVLConfig`.
        limits: refuses images and models that would take more than about 4 GB.
        settings: any other fields of the config, by name.
        folder: makes the fit a run in this folder. Without it, nothing is written.

    Attributes:
        labels_: the cluster of each image of X.
        model_: the `CVL` model.
        history_: the losses of each epoch.
    """

    _model_type = CVL
    _task_type = staticmethod(presets.task)
    _fields: ClassVar = {"n_clusters": "num_clusters", "preset": "preset", "alpha": "alpha"}

    def __init__(
        self,
        n_clusters: int = 10,
        preset: str = "paper",
        epochs: int | None = None,
        random_state: Any = 0,
        *,
        alpha: tuple[float, ...] | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        image_shape: tuple[int, ...] | None = None,
        image_size: int | tuple[int, ...] | None = None,
        pixel_max: float | None = None,
        limits: bool = True,
        settings: dict[str, Any] | None = None,
        folder: str | os.PathLike | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.epochs = epochs
        self.random_state = random_state
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.image_shape = image_shape
        self.image_size = image_size
        self.pixel_max = pixel_max
        self.limits = limits
        self.settings = settings
        self.folder = folder

    @property
    def _n_features_out(self) -> int:
        return self.model_.config.num_clusters

    def fit(self, X: Any, y: Any = None) -> Self:
        super().fit(X, y)
        self.labels_ = self.predict(X)
        return self

    def _activations(self, images: Tensor) -> Tensor:
        return length(self.model_(images))

    def _logits(self, images: Tensor) -> Tensor:
        config, capsules = self.model_.config, self.model_(images)
        return heads.logits(config, capsules) if config.preset == "guided" else length(capsules)

    def _errors(self, images: Tensor) -> Tensor:
        return self.model_.errors(self.model_(images), images)

    def transform(self, X: Any) -> np.ndarray:
        """Eq. 23: each capsule's activation [N, n_clusters], from 0 to 1."""
        return self._batched(self._activations, self._read(X).pixels)

    def predict(self, X: Any) -> np.ndarray:
        """Eq. 25: the most active capsule [N]."""
        return self._batched(self._activations, self._read(X).pixels).argmax(axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax that training fits. That of Eq. 11 is never far from uniform."""
        return softmax(self._batched(self._logits, self._read(X).pixels), axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the squared error a pixel of each image's best reconstruction. It needs no y."""
        pixels = self._read(X).pixels
        return -float(self._batched(self._errors, pixels).min(axis=1).mean()) / pixels[0].size

    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        """The columns that `experiments.predict` writes."""
        images = self._read(X)
        scores = self._batched(self._activations, images.pixels)
        columns = {f"score_{index}": column for index, column in enumerate(scores.T)}
        return {"source": images.names(), "cluster": scores.argmax(axis=1), **columns}


def load(run_or_name: str | os.PathLike) -> CVLClusterer:
    """The fitted clusterer of a run folder or a `.keras` file, or a shipped one.

    Those are "mnist", by the paper's method, and "mnist-guided", by ours.
    """
    path = stored_models.locate(run_or_name, stored_models.shipped(Path(__file__).parent))
    return CVLClusterer.from_model(saving.load_model(path, CVL))
