"""Groups photographs and vectors, in the style of scikit-learn. `CVLClusterer` hands over to it."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from common.backend import devices
from common.errors import UserError
from common.runs import migrate
from common.runs.record import History
from cvl.photos import backbone, corrections, folder, grouping, sources
from cvl.photos.cache import DATABASE, EmbeddingCache, Mapper
from cvl.photos.config import VectorConfig
from cvl.photos.corrections import Corrections
from cvl.photos.space import Space


class VectorClusterer:
    """Clusters rows of numbers, or pictures through a backbone, by cutting their neighbour graph.

    Attributes:
        model_: the Keras model that assigns new rows.
        labels_, outlier_scores_, duplicate_of_, sources_: the columns of clusters.csv.
        has_clear_structure_: whether the clusters are better separated than the parts of a blob.

    >>> points = np.random.default_rng(0).normal(size=(60, 2)) + 20 * (np.arange(60) % 3)[:, None]
    >>> clusterer = VectorClusterer(VectorConfig()).fit(points, count=None)
    >>> np.bincount(clusterer.labels_).tolist()
    [20, 20, 20]
    """

    model_: Any

    def __init__(self, config: VectorConfig, limits: bool = True) -> None:
        self.config = config
        self.limits = limits
        self.backbone_name = config.backbone  # It says where the weights are now.
        self._history: History | None = None

    def fit(
        self,
        X: Any,
        count: int | None,
        out: Path | None = None,
        *,
        labels: Path | None = None,
        corrections_file: Path | None = None,
        folders: str | None = None,
        mapper: Mapper = map,
    ) -> Self:
        """Clusters X into `count` clusters, or finds their number.

        With a folder `out`, it keeps the embeddings there and writes the result. `labels` only
        score that result, and `folders` adds a folder of copies or links for each cluster.
        """
        origin, config = sources.path_of(X), self.config
        new_rows = corrections.read_rows(corrections_file) if corrections_file else []
        network = None
        if config.backbone:
            config = config.filled({"bfloat16": backbone.has_bfloat16()})
            network = backbone.loaded(str(config.backbone), config.picture_size, config.bfloat16)
            config = dataclasses.replace(config, backbone=network.name)
        with contextlib.ExitStack() as stack:
            if out:
                stack.enter_context(folder.claimed(out, origin, [labels, corrections_file]))
            has_cache = out and (network or (out / DATABASE).exists())
            cache = stack.enter_context(EmbeddingCache.opened(out if has_cache else None))
            if network:
                source = sources.of_pictures(X, config, network, cache, mapper)
            else:
                source = sources.of_numbers(X, config, self.limits)
            source = source.with_labels(labels) if labels else source
            corrected = Corrections.stored_in(out)
            corrected.add(new_rows, source.names, source.keys)
            duplicates = source.duplicates(cache.comparisons)
            duplicates = corrected.with_chosen_copies(duplicates, source.names, source.keys)
            devices.tensorflow()
            digest = network.digest if network else None
            result = grouping.group(source, duplicates, config, count, digest, corrected)
            if out:
                self.summary_ = folder.write(out, source, result, corrected, origin, folders)
                cache.forget_others()
        self.model_, self._history = result.model, result.history
        self.labels_, self.sources_ = result.clusters, np.array(source.names, object)
        self.outlier_scores_ = result.surroundings.outlier_scores
        self.duplicate_of_ = duplicates.duplicate_of
        self.has_clear_structure_ = result.cut.is_clear
        return self

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """Returns a clusterer around the described model, whose weights are yet to be set."""
        devices.tensorflow()
        from cvl.photos.network import VectorCVL
        from cvl.photos.vote import PrototypeVote

        description = migrate.model("cvl", description)
        model = (PrototypeVote if "prototypes" in description else VectorCVL).from_config(
            description
        )
        clusterer = cls(model.config)
        clusterer.model_ = model
        return clusterer

    def _read(self, X: Any) -> tuple[sources.Source, np.ndarray]:
        """Reads X as the fit read its own input. Returns it, and its points [N, D]."""
        config, preparation = self.model_.config, self.model_.preparation
        if config.backbone:
            name = os.fspath(self.backbone_name or config.backbone)
            network = backbone.with_digest(
                preparation.backbone_digest, name, config.picture_size, bool(config.bfloat16)
            )
            with EmbeddingCache.opened(None) as cache:
                source = sources.of_pictures(X, config, network, cache)
        else:
            source = sources.of_numbers(X, config, self.limits, preparation.columns)
        if source.vectors.shape[1] != self.n_features_in_:
            raise UserError(
                f"X has {source.vectors.shape[1]} features, but CVLClusterer is expecting "
                f"{self.n_features_in_} features as input"
            )
        return source, preparation.space(source.vectors)

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.preparation.space.centre)

    def _assign(self, source: sources.Source, scores: np.ndarray) -> np.ndarray:
        stored = self.model_.preparation.memory.recall(grouping.memory_keys(source))
        return np.where(stored < 0, scores.argmax(axis=1), stored)

    def transform(self, X: Any) -> np.ndarray:
        return self.model_.scores(self._read(X)[1])

    def predict(self, X: Any) -> np.ndarray:
        source, points = self._read(X)
        return self._assign(source, self.model_.scores(points))

    def predict_proba(self, X: Any) -> np.ndarray:
        source, points = self._read(X)
        probabilities = self.model_.probabilities(points)
        clusters = self._assign(source, probabilities)
        overruled = clusters != probabilities.argmax(axis=1)
        probabilities[overruled] = np.eye(probabilities.shape[1])[clusters[overruled]]
        return probabilities

    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        source, points = self._read(X)
        scores, names = self.model_.scores(points), self.model_.preparation.groups
        columns = {
            "source": np.array(source.names, object),
            "cluster": self._assign(source, scores),
        }
        if names:
            columns["group"] = np.array(names, object)[columns["cluster"]]
        return columns | {f"score_{index}": column for index, column in enumerate(scores.T)}

    @functools.cached_property
    def _network(self) -> tuple[Any, Space]:
        """Returns the capsule network, and the map from the model's points to its inputs.

        The graph's clusters need no network. So it is trained, on the prototypes, at its first use.
        """
        from cvl.photos import network

        size = self.model_.preparation.space.matrix.shape[1]
        unchanged = Space(np.zeros(size), np.eye(size))
        if isinstance(self.model_, network.VectorCVL):
            return self.model_, unchanged
        means, owners = self.model_.get_weights()
        into = unchanged.for_network(means)
        model, self._history = network.train(self.model_.config, into(means), owners.astype(int))
        return model, into

    @property
    def history_(self) -> History:
        """Returns the losses of the capsule network's epochs, and trains it if need be."""
        if self._history is None:
            _ = self._network
        return self._history or []

    def embed(self, X: Any) -> np.ndarray:
        (source, points), (network, into) = self._read(X), self._network
        clusters = self._assign(source, self.model_.scores(points))
        return network.capsules(into(points))[np.arange(len(points)), clusters]

    def score(self, X: Any, y: Any = None) -> float:
        network, into = self._network
        return -float(network.least_errors(into(self._read(X)[1])).mean())

    def __getstate__(self) -> dict[str, Any]:
        """Stores the model as its description and weights, and leaves out every name of a file."""
        kept = ("labels_", "outlier_scores_", "duplicate_of_", "has_clear_structure_", "_history")
        state = {name: vars(self)[name] for name in (*kept, "limits") if name in vars(self)}
        return state | {"model_": (self.model_.get_config(), self.model_.get_weights())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        description, weights = state["model_"]
        restored = self.from_description(description)
        restored.model_.set_weights(weights)
        vars(self).update(vars(restored) | state | {"model_": restored.model_})
