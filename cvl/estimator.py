"""CVL as a scikit-learn clusterer."""

import logging
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from keras import ops
from scipy.special import softmax
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted

from common.backend.xla import Tensor
from common.config import IN_MEMORY
from common.data import vectors
from common.errors import ConfigError
from common.estimator import ImageEstimator
from common.method import Method
from common.model import CapsuleModel
from common.runs import model_file
from cvl import methods, photos
from cvl.evaluation import scores
from cvl.guided.model import GuidedCVL
from cvl.presets import CVLConfig
from cvl.prototypes import Assignment
from cvl.templates import fits
from cvl.templates.model import TemplateCVL
from cvl.vectors import detection, network, storage
from cvl.vectors.config import VectorConfig
from cvl.vectors.network import VectorCVL

log = logging.getLogger(__name__)


class CVLClusterer(ClusterMixin, ImageEstimator):
    """Clusters images, or the rows of a table, without labels. It has a capsule for each cluster.

    A parameter left at None takes the default of `CVLConfig`. Rows that cannot be images train
    the dense networks of `cvl.vectors`, with the defaults of `VectorConfig`.

    Args:
        n_clusters: m, the number of capsules.
        preset: "paper" is CVL. The others are ours: with "guided" a neighbour graph guides the
            same network, and with "templates" each capsule is the pose of one learned image.
        epochs, alpha, batch_size, learning_rate: as in `CVLConfig`.
        random_state: its `seed`.
        image_shape, image_size, pixel_max: how to read X, as in `CVLConfig`.
        limits: refuses images and models that would take more than about 4 GB.
        settings: any other fields of the config, by name.
        folder: makes the fit a run in this folder. Without it, nothing is written.
        model_fn: builds your own model, as model_fn(config, image_shape, **model_options).
        verbose: 1 shows a progress bar.
        callbacks: Keras callbacks. Their logs are the rows of `history_`.

    Attributes:
        labels_: the cluster of each image or row of X.
        n_clusters_: their number.
        cluster_centers_: a picture for each cluster, which is its decoded prototype (Eq. 24),
            or its template.
        model_: the `CVL` model.
        history_: the losses of each epoch.

    >>> from sklearn.datasets import load_digits, load_wine
    >>> images = load_digits().images[:200] / 16
    >>> CVLClusterer(n_clusters=10, epochs=1).fit(images).transform(images).shape
    (200, 10)
    >>> CVLClusterer(3, epochs=1, settings={"starts": 1}).fit(load_wine().data).labels_.shape
    (178,)
    """

    _config_type = CVLConfig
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
        model_fn: Callable | None = None,
        model_options: dict[str, Any] | None = None,
        verbose: int = 0,
        callbacks: Sequence | None = None,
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
        self.model_fn = model_fn
        self.model_options = model_options
        self.verbose = verbose
        self.callbacks = callbacks

    @staticmethod
    def _method_for(settings: Mapping[str, Any]) -> Method:
        preset = settings.get("preset", "paper")
        return methods.ON_VECTORS if preset == "vectors" else methods.BY_PRESET[preset]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _n_features_out(self) -> int:
        return self.model_.config.num_clusters

    @property
    def n_clusters_(self) -> int:
        return self.model_.config.num_clusters

    @property
    def cluster_centers_(self) -> np.ndarray:
        if isinstance(self.model_, TemplateCVL):
            return self._layout.restore(self.model_.templates.pictures())
        if self.model_.prototypes is None:
            raise AttributeError(
                "this model has no cluster_centers_, because it was fitted on a table, by Keras's "
                "fit or by an earlier release. For a table, average each cluster's rows. For "
                "images, use inverse_transform on each cluster's mean of embed(X)"
            )
        return self._pictures(self.model_.prototypes)

    def fit(self, X: Any, y: Any = None, features: Any = None) -> Self:
        """Trains on X, and never reads y. `features` are embeddings for the guided preset."""
        features = (self.settings or {}).get("features") if features is None else features
        if self._is_table(X):
            self.labels_ = self._fit_table(X, features)
        else:
            self.labels_ = self._fit_images(X, features)
        if empty := scores.empty_clusters(np.bincount(self.labels_, minlength=self.n_clusters_)):
            warnings.warn(empty, ConvergenceWarning, stacklevel=2)
        return self

    def _is_table(self, X: Any) -> bool:
        asks_for_images = self.image_shape or self.image_size or self.pixel_max or self.model_fn
        return self.preset == "paper" and not asks_for_images and detection.is_table(X)

    def _fit_table(self, X: Any, features: Any) -> np.ndarray:
        """Returns each row's cluster [N]."""
        if features is not None:
            raise ConfigError(
                "features", "guide a model of images: to cluster them, pass them as X"
            )
        config = self._config(IN_MEMORY, VectorConfig, preset="vectors")
        folder = None if self.folder is None else storage.checked(Path(self.folder).expanduser())
        table = vectors.read(X, config.label_column, config.ignore_columns or (), self.limits)
        for sentence in table.roles:
            log.info("%s", sentence)
        model, self.history_ = network.fit(config, table, self._callbacks())
        self._adopt(model)
        if folder:
            storage.write(folder, model, self.history_)
        return self.predict(table.values)

    def _fit_images(self, X: Any, features: Any) -> np.ndarray:
        """Returns each image's cluster [N]."""
        dataset = self._fit(X, features)
        if dataset.train.rows is None or len(dataset.train) != dataset.input_count:
            return self.predict(X)
        # It has read every image already, in an order of its own.
        return self.predict(dataset.train)[np.argsort(dataset.train.rows)]

    def _adopt(self, model: CapsuleModel) -> None:
        super()._adopt(model)
        if isinstance(model, VectorCVL):
            self.n_features_in_ = model.preparation.count

    @classmethod
    def from_model(cls, model: CapsuleModel, model_fn: Callable | None = None) -> Self:
        """Wraps a trained Keras model in an estimator with the parameters that trained it."""
        if not isinstance(model, VectorCVL):
            return super().from_model(model, model_fn)
        values = dict(vars(model.config))
        parameters = {name: values[field] for name, field in cls._parameters().items()}
        del parameters["preset"]  # The input chooses the networks for vectors, and no parameter.
        estimator = cls(**parameters, random_state=values["seed"])
        defaults = vars(estimator._config(IN_MEMORY, VectorConfig, preset="vectors").resolved())
        settings = {name: value for name, value in values.items() if value != defaults[name]}
        estimator.set_params(settings=settings or None)._adopt(model)
        return estimator

    def _inputs(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the names [N] of X's images or rows, and what the model takes for each."""
        if not isinstance(getattr(self, "model_", None), VectorCVL):
            images = self._read(X)
            return images.names(), images.pixels
        features = self.model_.preparation
        table = vectors.read(X, self.model_.config.label_column, (), self.limits, features.columns)
        points = features.points(table.values, type(self).__name__)
        return np.array(table.names, object), points.astype(np.float32)

    def _capsules(self, images: Tensor) -> Tensor:
        return self.model_(images)

    def _decoded(self, capsules: Tensor) -> Tensor:
        return self.model_.decode(capsules)

    def _pictures(self, capsules: np.ndarray) -> np.ndarray:
        return self._layout.restore(self._batched(self._decoded, capsules))

    def _least_error(self, images: Tensor) -> Tensor:
        return ops.min(self.model_.errors(self.model_(images), images), axis=1) / math.prod(
            self.model_.image_shape
        )

    def _aligned(self, images: Tensor) -> Tensor:
        return fits.align(self.model_, images)

    def _described(self, images: Tensor) -> dict[str, Tensor]:
        return fits.describe(self.model_, images)

    def _assign(self, inputs: np.ndarray) -> Assignment:
        return self.model_.assign(inputs, self._in_batches(self._capsules, len(inputs)).parts)

    def transform(self, X: Any) -> np.ndarray:
        """Returns each capsule's activation [N, n_clusters], from 0 to 1 (Eq. 23)."""
        return self._assign(self._inputs(X)[1]).activations

    def predict(self, X: Any) -> np.ndarray:
        """Returns the most active capsule [N] (Eq. 25), or the answer that a graph gave."""
        return self._assign(self._inputs(X)[1]).clusters

    def embed(self, X: Any) -> np.ndarray:
        """Returns the vector [N, v] of the capsule that `predict` names."""
        return self._assign(self._inputs(X)[1]).winning

    def align(self, X: Any) -> np.ndarray:
        """Returns each image in its template's frame: its shift, size, turn and bend are undone.

        The images run from 0 to 1, and have the axes of `cluster_centers_`.

        >>> load("mnist-templates").align(np.zeros((2, 28, 28))).shape
        (2, 28, 28, 1)
        """
        check_is_fitted(self, "model_")
        if not isinstance(self.model_, TemplateCVL):
            raise ValueError('align needs templates: fit with preset="templates"')
        return self._layout.restore(self._batched(self._aligned, self._inputs(X)[1]).clip(0, 1))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Returns images from 0 to 1, with the axes of the array that `fit` was given.

        Capsules [N, v], as `embed` gives them, are decoded (Eq. 7). Activations [N, n_clusters],
        as `transform` gives them, hold no more than the cluster, so each gives its centre. The
        templates preset takes only activations, because a pose does not name its template.
        """
        check_is_fitted(self, "model_")
        if isinstance(self.model_, VectorCVL):
            raise ValueError("inverse_transform draws images, and this model was fitted on a table")
        rows, count, size = (
            check_array(X, dtype=np.float32),
            self.n_clusters_,
            self.model_.config.capsule_dim,
        )
        # Where the two widths are equal, the signs tell: no activation is negative.
        if rows.shape[1] == count and (count != size or rows.min() >= 0):
            return self.cluster_centers_[rows.argmax(axis=1)]
        if rows.shape[1] != size:
            raise ValueError(
                f"X has {rows.shape[1]} columns. It must hold capsules of {size} values, from "
                f"embed, or {count} activations, from transform"
            )
        return self._pictures(rows)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the softmax that training fits. Under Eq. 11 it is never far from uniform."""
        inputs = self._inputs(X)[1]
        activations = self._assign(inputs).activations
        if isinstance(self.model_, GuidedCVL | TemplateCVL):
            return self.model_.probabilities(inputs, activations)
        return softmax(activations, axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """Returns the negated MSE of each image's best reconstruction. It needs no y."""
        return -float(self._batched(self._least_error, self._inputs(X)[1]).mean())

    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        """Returns the columns that `experiments.predict` writes."""
        names, inputs = self._inputs(X)
        assignment = self._assign(inputs)
        columns = {f"score_{i}": column for i, column in enumerate(assignment.activations.T)}
        if isinstance(self.model_, TemplateCVL):
            described = self._batched(self._described, inputs)
            columns = {name: described[name] for name in fits.COLUMNS} | columns
        return {"source": names, "cluster": assignment.clusters, **columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if photos.is_pickled_grouping(state):
            photos.unpickle(self, state)
        else:
            super().__setstate__({name: state[name] for name in state if name != "backbone"})


def load(run_or_name: str | os.PathLike, model_fn: Callable | None = None) -> CVLClusterer:
    """Opens the fitted clusterer of a run folder or a `.keras` file, or a shipped one.

    The shipped models are "mnist", by the paper's method, and "mnist-guided" and
    "mnist-templates", by ours. A run of your own model needs its `model_fn`. The folder of a
    grouping gives its `GraphClusterer`.

    >>> load("mnist").predict(np.zeros((2, 28, 28))).shape
    (2,)
    """
    path = model_file.locate(run_or_name, model_file.shipped(Path(__file__).parent))
    if photos.is_grouping(model_file.description(path, "cvl")):
        return photos.load(path)
    return CVLClusterer._load(path, model_fn)
