"""The grouping as a scikit-learn clusterer."""

import numbers
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from common import backend
from common.config import IN_MEMORY
from common.errors import ConfigError, UserError
from common.runs import model_file
from cvl import photos
from cvl.evaluation.scores import empty_clusters
from grouping import fitting, migrate, stages
from grouping.config import DEFAULT_BACKBONE, GroupingConfig
from grouping.inputs import sources
from grouping.output.folder import MODEL, backbone_of
from grouping.pictures.backbone import with_digest
from grouping.pictures.cache import EmbeddingCache


def _checked(X: Any) -> Any:
    """Refuses an array that holds no rows of numbers, with the errors that scikit-learn expects."""
    if not isinstance(X, np.ndarray):
        return X
    return check_array(X, allow_nd=True, ensure_all_finite=False)


class GraphClusterer(
    ClusterMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Clusters rows of numbers, or pictures through a backbone, by cutting their neighbour graph.

    Args:
        n_clusters: the number of clusters, or "auto" to find it.
        backbone: "dinov2-small" or a model's folder, which turns pictures into vectors.
        folder: keeps the embeddings, and gets the files that `capsules-cluster` writes.
        random_state: the seed of the sample that the graph holds.
        limits: refuses input that would take more than about 4 GB.
        settings: other fields of the config by name, such as `ignore_columns`, `label_column`,
            `picture_size` and `method`.

    Attributes:
        labels_, sources_, outlier_scores_, duplicate_of_: the columns of clusters.csv.
        n_clusters_: the number of clusters.
        n_features_in_, feature_names_in_: the number of features, and their titles in a table.
            Columns that are no features, such as ids and labels, are not among them.
        has_clear_structure_: whether the clusters are better separated than the parts of a blob.
        model_: the Keras model that assigns new rows.

    >>> from sklearn.datasets import load_wine
    >>> GraphClusterer().fit(load_wine().data).n_clusters_
    3
    """

    model_: Any

    def __init__(
        self,
        n_clusters: int | str = "auto",
        backbone: str | os.PathLike | None = None,
        folder: str | os.PathLike | None = None,
        *,
        random_state: Any = 0,
        limits: bool = True,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.backbone = backbone
        self.folder = folder
        self.random_state = random_state
        self.limits = limits
        self.settings = settings

    def _config(self, X: Any) -> GroupingConfig:
        seed, settings = self.random_state, self.settings or {}
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        values = {
            "dataset": str(sources.path_of(X) or IN_MEMORY),
            "num_clusters": 2 if self.n_clusters == "auto" else self.n_clusters,
            "backbone": self.backbone and os.fspath(self.backbone),
            "seed": seed,
        }
        for field in settings:
            if field in values or field not in GroupingConfig.names():
                problem = f"cannot hold {field!r}: it takes config fields that have no parameter"
                raise ConfigError("settings", problem)
        return GroupingConfig(**settings | values)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Clusters X, which is a table or with a backbone pictures. It never reads y."""
        X = X if self.backbone else _checked(X)
        config = self._config(X)
        count = None if self.n_clusters == "auto" else config.num_clusters
        out = Path(self.folder).expanduser() if self.folder else None
        source, result, _ = fitting.fit(X, config, count, out, limits=self.limits)
        self.model_, self.labels_ = result.model, result.clusters
        self.sources_ = np.array(source.names, object)
        self.outlier_scores_ = result.surroundings.outlier_scores
        self.duplicate_of_ = result.duplicates.duplicate_of
        self.has_clear_structure_ = result.cut.is_clear
        if not self.has_clear_structure_:
            warnings.warn(stages.UNCLEAR, stacklevel=2)
        if empty := empty_clusters(np.bincount(self.labels_, minlength=self.n_clusters_)):
            warnings.warn(empty, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def n_clusters_(self) -> int:
        return self.model_.config.num_clusters

    @property
    def n_features_in_(self) -> int:
        return self.model_.preparation.count

    @property
    def feature_names_in_(self) -> np.ndarray:
        columns = self.model_.preparation.columns
        if not columns or columns == list(map(str, range(len(columns)))):
            raise AttributeError("the fit had no table whose columns have names")
        return np.array(columns, object)

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def _read(self, X: Any) -> tuple[sources.Source, np.ndarray]:
        """Reads X as the fit read its own input. Returns it, and its points [N, D]."""
        check_is_fitted(self, "model_")
        config, preparation = self.model_.config, self.model_.preparation
        if config.backbone:
            name = os.fspath(self.backbone or config.backbone)  # The weights may have moved.
            network = with_digest(
                preparation.backbone_digest, name, config.picture_size, bool(config.bfloat16)
            )
            with EmbeddingCache.opened(None) as cache:
                source = sources.of_pictures(X, config, network, cache)
        else:
            source = sources.of_numbers(_checked(X), config, self.limits, preparation.columns)
        return source, preparation.points(source.vectors, type(self).__name__)

    def _assign(self, source: sources.Source, scores: np.ndarray) -> np.ndarray:
        clusters = scores.argmax(axis=1)
        for keys in (source.rounded_keys, source.keys):  # A model remembers one or the other.
            stored = self.model_.preparation.memory.recall(stages.memory_keys(keys))
            clusters = np.where(stored < 0, clusters, stored)
        return clusters

    def transform(self, X: Any) -> np.ndarray:
        """Returns each cluster's share of the vote [N, m], or its capsule's activation."""
        points = self._read(X)[1]
        return self.model_.scores(points)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's cluster [N]. A row of the fit keeps the cluster that it got."""
        source, points = self._read(X)
        return self._assign(source, self.model_.scores(points))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns shares [N, m] that sum to 1, and are highest for the predicted cluster."""
        source, points = self._read(X)
        probabilities = self.model_.probabilities(points)
        clusters = self._assign(source, probabilities)
        overruled = clusters != probabilities.argmax(axis=1)
        probabilities[overruled] = np.eye(probabilities.shape[1])[clusters[overruled]]
        return probabilities

    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        """Returns the columns that `experiments.predict` writes."""
        source, points = self._read(X)
        scores, names = self.model_.scores(points), self.model_.preparation.groups
        columns = {
            "source": np.array(source.names, object),
            "cluster": self._assign(source, scores),
        }
        if names:
            columns["group"] = np.array(names, object)[columns["cluster"]]
        return columns | {f"score_{index}": column for index, column in enumerate(scores.T)}

    def __getstate__(self) -> dict[str, Any]:
        """Stores a fitted model as its description and weights, which later releases can read.

        A fitted estimator is meant for sharing, so its state names none of the user's files.
        """
        state = dict(super().__getstate__())
        if "model_" in state:
            state.pop("sources_", None)
            public = self.backbone if self.backbone == DEFAULT_BACKBONE else None
            state |= {"folder": None, "backbone": public}
            state["model_"] = self.model_.get_config(), self.model_.get_weights()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            description, weights = state["model_"]
            self.model_ = model_of(description)
            self.model_.set_weights(weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def model_of(description: Mapping[str, Any]) -> Any:
    """Returns the model that `get_config` described, without its weights."""
    backend.current()
    from grouping.models.capsules import GroupingCVL
    from grouping.models.vote import PrototypeVote

    kind = PrototypeVote if "prototypes" in description else GroupingCVL
    return kind.from_config(migrate.model(description))


def load(folder: str | os.PathLike) -> GraphClusterer:
    """Opens the fitted clusterer in a grouping's folder, or in its `.keras` file.

    >>> import tempfile
    >>> from sklearn.datasets import load_wine
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = GraphClusterer(folder=folder).fit(load_wine().data)
    ...     load(folder).n_clusters_
    3
    """
    path = Path(folder).expanduser()
    path = path / MODEL if path.is_dir() else path
    if not path.is_file() or not photos.is_grouping(description := model_file.description(path)):
        raise UserError(f"{folder} holds no grouping: give a folder that capsules-cluster wrote")
    model = model_file.load_weights(model_of(description), path)
    config = model.config
    backbone = config.backbone and (backbone_of(path.parent) or config.backbone)
    clusterer = GraphClusterer(config.num_clusters, backbone, random_state=config.seed)
    clusterer.model_ = model
    return clusterer
