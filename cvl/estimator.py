"""CVL as a scikit-learn clusterer."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from keras import ops
from scipy.special import softmax
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from common.backend.xla import Tensor
from common.config import IN_MEMORY
from common.data.images import Images
from common.errors import ConfigError
from common.estimator import ImageEstimator
from common.layers import length
from common.method import Method
from common.runs import migrate, model_file
from cvl import methods
from cvl.evaluation import scores
from cvl.photos import folder as grouping_folder
from cvl.photos import grouping, handover, sources
from cvl.photos.config import DEFAULT_BACKBONE, VectorConfig
from cvl.photos.estimator import VectorClusterer
from cvl.presets import CVLConfig

FITTED = ("_vectors", "_traced", "_layout")  # A fit sets these beside its public attributes.


def _or_on_vectors(method: Callable) -> Callable:
    """Hands a method's call over to the `VectorClusterer`, if the fit was on vectors."""

    @functools.wraps(method)
    def dispatch(self: "CVLClusterer", X: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._vectors:
            return method(self, X, *args, **kwargs)
        self._vectors.limits = self.limits
        self._vectors.backbone_name = self.backbone or self._vectors.backbone_name  # type: ignore[assignment]
        return getattr(self._vectors, method.__name__)(X, *args, **kwargs)

    return dispatch


class CVLClusterer(ClusterMixin, ImageEstimator):
    """Clusters images without labels, one capsule per cluster.

    A parameter left at None takes the default of `CVLConfig`.

    Args:
        n_clusters: m, the number of capsules. Ours: "auto" finds it, and takes X as vectors.
        preset: "paper" is CVL. "guided" is ours: a neighbour graph guides the same network.
            "vectors" is ours too, and is chosen for rows that cannot be images. It cuts a
            neighbour graph, as docs/photos.md describes.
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
        has_clear_structure_: for vectors, whether the clusters are clearly separated.

    >>> from sklearn.datasets import load_digits, load_wine
    >>> images = load_digits().images[:200] / 16
    >>> CVLClusterer(n_clusters=10, epochs=1).fit(images).transform(images).shape
    (200, 10)
    >>> CVLClusterer(n_clusters="auto").fit(load_wine().data).n_clusters_
    3
    """

    _config_type = CVLConfig
    _fields: ClassVar = {"n_clusters": "num_clusters", "preset": "preset", "alpha": "alpha"}
    _vectors: VectorClusterer | None = None  # It does all the work after a fit on vectors.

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

    @staticmethod
    def _method_for(settings: Mapping[str, Any]) -> Method:
        return methods.BY_PRESET[settings.get("preset", "paper")]

    def __getattr__(self, name: str) -> Any:
        """Returns a fitted attribute of the `VectorClusterer`, if the fit was on vectors."""
        if name.endswith("_") and not name.startswith("_") and self._vectors:
            return getattr(self._vectors, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _n_features_out(self) -> int:
        return self.model_.config.num_clusters

    @property
    def n_clusters_(self) -> int:
        return self.model_.config.num_clusters

    def fit(self, X: Any, y: Any = None, features: Any = None) -> Self:
        """Trains on X, and never reads y. `features` are embeddings for the guided preset."""
        features = (self.settings or {}).get("features") if features is None else features
        for name in [name for name in vars(self) if name.endswith("_") or name in FITTED]:
            delattr(self, name)
        if self._takes_vectors(X):
            self._fit_vectors(X, features)
        else:
            self.labels_ = self._fit_images(X, features)
        if empty := scores.empty_clusters(np.bincount(self.labels_, minlength=self.n_clusters_)):
            warnings.warn(empty, ConvergenceWarning, stacklevel=2)
        return self

    def _takes_vectors(self, X: Any) -> bool:
        if self.backbone or self.n_clusters == "auto" or self.preset == "vectors":
            return True
        asks_for_images = self.image_shape or self.image_size or self.pixel_max or self.model_fn
        return self.preset == "paper" and not asks_for_images and handover.is_table(X)

    def _fit_vectors(self, X: Any, features: Any) -> None:
        if features is not None:
            raise ConfigError(
                "features", "guide a model of images: to cluster them, pass them as X"
            )
        count = None if self.n_clusters == "auto" else self.n_clusters
        config = self._config(
            str(sources.path_of(X) or IN_MEMORY),
            VectorConfig,
            preset="vectors",
            backbone=self.backbone and os.fspath(self.backbone),
            num_clusters=2 if count is None else count,
        )
        out = Path(self.folder).expanduser() if self.folder else None
        clusterer = VectorClusterer(config, self.limits)
        self._vectors = clusterer.fit(X, None if count is None else config.num_clusters, out)
        if not self._vectors.has_clear_structure_:
            warnings.warn(grouping.UNCLEAR, stacklevel=3)

    def _fit_images(self, X: Any, features: Any) -> np.ndarray:
        """Returns each image's cluster [N]."""
        dataset = self._fit(X, features)
        if dataset.train.rows is None or len(dataset.train) != dataset.input_count:
            return self.predict(X)
        # It has read every image already, in an order of its own.
        return self.predict(dataset.train)[np.argsort(dataset.train.rows)]

    def _activations(self, images: Tensor) -> Tensor:
        return length(self.model_(images))

    def _logits(self, images: Tensor) -> Tensor:
        return self.model_.logits(self.model_(images))

    def _capsule(self, images: Tensor, clusters: Tensor) -> Tensor:
        return ops.take_along_axis(self.model_(images), clusters[:, None, None], axis=1)[:, 0]

    def _least_error(self, images: Tensor) -> Tensor:
        return ops.min(self.model_.errors(self.model_(images), images), axis=1) / math.prod(
            self.model_.image_shape
        )

    def _assign(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        """Returns the clusters [N], and the activations [N, m]."""
        activations = self._batched(self._activations, images.pixels)
        stored = self.model_.stored_clusters(images.pixels)
        return np.where(stored < 0, activations.argmax(axis=1), stored), activations

    @_or_on_vectors
    def transform(self, X: Any) -> np.ndarray:
        """Returns each capsule's activation [N, n_clusters], from 0 to 1 (Eq. 23)."""
        return self._batched(self._activations, self._read(X).pixels)

    @_or_on_vectors
    def predict(self, X: Any) -> np.ndarray:
        """Returns the most active capsule [N] (Eq. 25), or the answer that a graph gave."""
        return self._assign(self._read(X))[0]

    @_or_on_vectors
    def embed(self, X: Any) -> np.ndarray:
        """Returns the vector [N, v] of the capsule that `predict` names."""
        images = self._read(X)
        return self._batched(self._capsule, images.pixels, self.predict(images))

    @_or_on_vectors
    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the softmax that training fits. Under Eq. 11 it is never far from uniform."""
        pixels = self._read(X).pixels
        probabilities = softmax(self._batched(self._logits, pixels), axis=1)
        stored = self.model_.stored_clusters(pixels)
        probabilities[stored >= 0] = np.eye(probabilities.shape[1])[stored[stored >= 0]]
        return probabilities

    @_or_on_vectors
    def score(self, X: Any, y: Any = None) -> float:
        """Returns the negated MSE of each image's best reconstruction. It needs no y."""
        return -float(self._batched(self._least_error, self._read(X).pixels).mean())

    @_or_on_vectors
    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        """Returns the columns that `experiments.predict` writes."""
        clusters, activations = self._assign(images := self._read(X))
        columns = {f"score_{index}": column for index, column in enumerate(activations.T)}
        return {"source": images.names(), "cluster": clusters, **columns}

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._vectors:  # A fitted estimator is meant for sharing, so it names no folder.
            public = self.backbone if self.backbone == DEFAULT_BACKBONE else None
            state |= {"folder": None, "backbone": public}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, vectors = migrate.pickled_clusterer(state)
        super().__setstate__(state)
        if vectors:
            self._vectors = VectorClusterer.__new__(VectorClusterer)
            self._vectors.__setstate__(vectors)


def load(run_or_name: str | os.PathLike, model_fn: Callable | None = None) -> CVLClusterer:
    """Opens the fitted clusterer of a run folder, a grouping or a `.keras` file, or a shipped one.

    The shipped models are "mnist", by the paper's method, and "mnist-guided", by ours. A run of
    your own model needs its `model_fn`.

    >>> load("mnist").predict(np.zeros((2, 28, 28))).shape
    (2,)
    """
    path = model_file.locate(run_or_name, model_file.shipped(Path(__file__).parent))
    description = model_file.description(path, "cvl")
    if description["config"].get("preset") != "vectors":
        return CVLClusterer._load(path, model_fn)
    vectors = VectorClusterer.from_description(description)
    model_file.load_weights(vectors.model_, path)
    config = vectors.config
    backbone = config.backbone and (grouping_folder.backbone_of(path.parent) or config.backbone)
    clusterer = CVLClusterer(
        config.num_clusters, "vectors", random_state=config.seed, backbone=backbone
    )
    clusterer._vectors = vectors
    return clusterer
