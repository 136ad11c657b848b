"""What `CVLClusterer` and the command do with vectors, and with pictures through a backbone."""

import contextlib
import dataclasses
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common import files
from common.backend import devices
from common.data.pixels.scale import ROUNDING
from common.data.wording import some
from common.errors import ConfigError, UserError
from cvl.photos import embedding, folder, grouping, sources
from cvl.photos.config import VectorConfig
from cvl.photos.space import Space


class Points(NamedTuple):
    """Vectors in a model's space, where the estimator expects `Images`."""

    pixels: np.ndarray  # [N, 1, 1, D]
    sources: list[str]

    def names(self) -> np.ndarray:
        return np.array(self.sources, object)


def are_meant(clusterer: Any, X: Any) -> bool:
    """Whether its parameters ask for this preset, or X has rows that cannot be images.

    Those have signs, or a length that is no square's.
    """
    if clusterer.backbone or clusterer.n_clusters == "auto" or clusterer.preset == "vectors":
        return True
    if isinstance(X, str | os.PathLike) and Path(X).suffix == ".npy" and Path(X).is_file():
        with files.reading(Path(X)):
            X = np.lib.format.open_memmap(X, "r")
    elif isinstance(X, list) and X and np.ndim(X[0]) == 1 and len(set(map(np.shape, X))) == 1:
        X = np.array(X)
    of_images = clusterer.preset != "paper" or clusterer.image_shape or clusterer.model_fn
    if of_images or clusterer.image_size or getattr(X, "ndim", None) != 2:
        return False
    if (values := np.asarray(X)).dtype.kind not in "buif" or not values.size:
        return False
    return math.isqrt(X.shape[1]) ** 2 != X.shape[1] or bool(values.min() < -ROUNDING)


def group(source: sources.Source, config: VectorConfig, find_count: bool) -> grouping.Grouping:
    """The model keeps what it needs to read new input as it read this."""
    backbone = embedding.loaded(config.backbone) if config.backbone else None
    config = dataclasses.replace(config, backbone=backbone.name if backbone else None)
    found = grouping.group(source.vectors, config, find_count, source.palettes)
    found.model.notes["backbone"] = backbone and backbone.digest
    found.model.notes.update({"columns": source.columns, "features": source.vectors.shape[1]})
    return found


def _path(name: Any) -> str | None:
    return name and os.fspath(name)


def fit(clusterer: Any, X: Any, features: Any) -> np.ndarray:
    """Fits a `CVLClusterer`, and returns the clusters. With a folder, it does as the command."""
    devices.tensorflow()
    if features is not None:
        raise ConfigError("features", "guide a model of images: to cluster them, pass them as X")
    origin, find_count = sources.path_of(X), clusterer.n_clusters == "auto"
    given = {"preset": "vectors", "backbone": _path(clusterer.backbone)}
    config = clusterer._config(
        str(origin or "X"), **given | ({"num_clusters": 2} if find_count else {})
    )
    out = clusterer.folder and Path(clusterer.folder).expanduser()
    with folder.claimed(out) if out else contextlib.nullcontext():
        source = sources.read(X, config, out, limited=clusterer.limits)
        found = group(source, config, find_count)
        if out:
            folder.write(out, source, found, origin)
    clusterer._adopt(found.model)
    clusterer.history_, clusterer.sources_ = found.history, np.array(source.names, object)
    clusterer.outlier_scores_, clusterer.duplicate_of_ = (
        found.survey.oddness,
        found.survey.originals,
    )
    return found.clusters


def _in_order(source: sources.Source, columns: list[str] | None) -> np.ndarray:
    """Columns with names are matched by them."""
    if not columns or not source.columns or source.columns == columns:
        return source.vectors
    if missing := [name for name in columns if name not in source.columns]:
        raise UserError(f"the model was fitted on columns that are missing: {some(missing)}")
    return source.vectors[:, list(map(source.columns.index, columns))]


def read(clusterer: Any, X: Any) -> Points:
    """X as the fit read its own input. Its `backbone` says where the weights are now."""
    if isinstance(X, Points):
        return X
    model, backbone, limited = clusterer.model_, _path(clusterer.backbone), clusterer.limits
    config, space = model.config, Space.from_json(model.notes["space"])
    if config.backbone:
        config = dataclasses.replace(config, backbone=backbone or config.backbone)
        if embedding.loaded(config.backbone).digest != model.notes["backbone"]:
            raise UserError(f"{config.backbone} has other weights than the model was fitted with")
    named = model.notes["columns"]  # Then any labels are left out by name.
    config = dataclasses.replace(config, label_column=None) if named else config
    source = sources.read(X, config, limited=limited)
    vectors = _in_order(source, named)
    if vectors.shape[1] != len(space.mean):
        raise UserError(
            f"X has {vectors.shape[1]} features, but CVLClusterer is expecting {len(space.mean)} "
            "features as input"
        )
    return Points(space(vectors)[:, None, None], source.names)
