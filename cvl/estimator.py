"""CVL as a scikit-learn clusterer."""

import math
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from keras import ops
from scipy.special import softmax
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from common.backend.xla import Tensor
from common.data.images import Images
from common.estimator import ImageEstimator
from common.layers import length
from cvl.config import CVLConfig
from cvl.evaluation import scores


def _vectors() -> Any:
    """The preset that fits and reads vectors, where the others take images."""
    return CVLConfig.presets["vectors"].part("estimator")


class CVLClusterer(ClusterMixin, ImageEstimator):
    """Clusters images without labels, one capsule per cluster.

    A parameter left at None takes the default of `CVLConfig`.

    Args:
        n_clusters: m, the number of capsules. Ours: "auto" finds it, and takes X as vectors.
        preset: "paper" is CVL. "guided" is ours: a neighbour graph guides the same network.
            "vectors" is ours too. It is taken for rows that cannot be images: docs/photos.md.
        backbone: ours. "dinov2-small" or a model's folder, which turns pictures into vectors.
        epochs, alpha, batch_size, learning_rate: as in `CVLConfig`.
        random_state: its `seed`.
        image_shape, image_size, pixel_max: how to read X, as in `CVLConfig`.
        limits: refuses images and models that would take more than about 4 GB.
        settings: any other fields of the config, by name.
        folder: makes the fit a run in this folder. Without it, nothing is written.
        model_fn: builds your own model, as model_fn(config, image_shape, **model_options).

    Attributes:
        labels_: the cluster of each image of X.
        n_clusters_: their number.
        model_: the `CVL` model.
        history_: the losses of each epoch.
        sources_, outlier_scores_, duplicate_of_: for vectors, the columns of clusters.csv.
    """

    _config_type = CVLConfig
    _fields: ClassVar = {"n_clusters": "num_clusters"} | {
        x: x for x in ("preset", "alpha", "backbone")
    }

    def __init__(
        self,
        n_clusters: int | str = 10,
        preset: str = "paper",
        epochs: int | None = None,
        random_state: Any = 0,
        *,
        backbone: str | os.PathLike | None = None,
        alpha: tuple[float, ...] | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        image_shape: tuple[int, ...] | None = None,
        image_size: int | tuple[int, ...] | None = None,
        pixel_max: float | None = None,
        limits: bool = True,
        settings: dict[str, Any] | None = None,
        folder: str | os.PathLike | None = None,
        model_fn: Callable | None = None,
        model_options: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.epochs = epochs
        self.random_state = random_state
        self.backbone = backbone
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.image_shape = image_shape
        self.image_size = image_size
        self.pixel_max = pixel_max
        self.limits = limits
        self.settings = settings
        self.folder = folder
        self.model_fn = model_fn
        self.model_options = model_options

    @property
    def _n_features_out(self) -> int:
        return self.model_.config.num_clusters

    @property
    def n_clusters_(self) -> int:
        return self.model_.config.num_clusters

    def fit(self, X: Any, y: Any = None, features: Any = None) -> Self:
        """Trains on X, and never reads y. `features` are embeddings for the guided preset."""
        features = (self.settings or {}).get("features") if features is None else features
        if _vectors().are_meant(self, X):
            self.labels_ = _vectors().fit(self, X, features)
        else:
            self.labels_ = self._fit_images(X, features)
        if empty := scores.empty_clusters(np.bincount(self.labels_, minlength=self.n_clusters_)):
            warnings.warn(empty, ConvergenceWarning, stacklevel=2)
        return self

    def _fit_images(self, X: Any, features: Any) -> np.ndarray:
        """Returns each image's cluster [N]."""
        dataset = self._fit(X, features)
        if dataset.train.rows is None or len(dataset.train) != dataset.input_count:
            return self.predict(X)
        # It has read every image already, in an order of its own.
        return self.predict(dataset.train)[np.argsort(dataset.train.rows)]

    def _adopt(self, model: Any) -> None:
        super()._adopt(model)
        self.n_features_in_ = model.notes.get("features", self.n_features_in_)

    def _read(self, images: Any) -> Images:
        check_is_fitted(self, "model_")
        of_vectors = self.model_.config.preset == "vectors"
        return _vectors().read(self, images) if of_vectors else super()._read(images)

    def _activations(self, images: Tensor) -> Tensor:
        return length(self.model_(images))

    def _logits(self, images: Tensor) -> Tensor:
        return self.model_.logits(self.model_(images))

    def _capsule(self, images: Tensor, clusters: Tensor) -> Tensor:
        return ops.take_along_axis(self.model_(images), clusters[:, None, None], axis=1)[:, 0]

    def _least_error(self, images: Tensor) -> Tensor:
        return ops.min(self.model_.errors(images), axis=1) / math.prod(self.model_.image_shape)

    def _assign(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        """The clusters [N], and the activations [N, m]."""
        activations = self._batched(self._activations, images.pixels)
        settled = self.model_.settled(images.pixels)
        return np.where(settled < 0, activations.argmax(axis=1), settled), activations

    def transform(self, X: Any) -> np.ndarray:
        """Eq. 23: each capsule's activation [N, n_clusters], from 0 to 1."""
        return self._batched(self._activations, self._read(X).pixels)

    def predict(self, X: Any) -> np.ndarray:
        """Eq. 25: the most active capsule [N]. An image that a graph clustered keeps its answer."""
        return self._assign(self._read(X))[0]

    def embed(self, X: Any) -> np.ndarray:
        """The vector [N, v] of the capsule that `predict` names."""
        images = self._read(X)
        return self._batched(self._capsule, images.pixels, self.predict(images))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax that training fits. That of Eq. 11 is never far from uniform."""
        pixels = self._read(X).pixels
        chances = softmax(self._batched(self._logits, pixels), axis=1)
        settled = self.model_.settled(pixels)
        chances[settled >= 0] = np.eye(chances.shape[1])[settled[settled >= 0]]
        return chances

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the squared error a pixel of each image's best reconstruction. It needs no y."""
        return -float(self._batched(self._least_error, self._read(X).pixels).mean())

    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        """The columns that `experiments.predict` writes."""
        clusters, activations = self._assign(images := self._read(X))
        columns = {f"score_{index}": column for index, column in enumerate(activations.T)}
        return {"source": images.names(), "cluster": clusters, **columns}


def load(run_or_name: str | os.PathLike, model_fn: Callable | None = None) -> CVLClusterer:
    """The fitted clusterer of a run folder or a `.keras` file, or a shipped one.

    Those are "mnist", by the paper's method, and "mnist-guided", by ours.
    A run of your own model needs its `model_fn`.
    """
    return CVLClusterer._load(run_or_name, Path(__file__).parent, model_fn)
