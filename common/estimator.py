"""What the two scikit-learn estimators share."""

import dataclasses
import functools
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from common import data, recording, saving, training
from common.config import Config
from common.data import assembly, readers
from common.data.images import Images
from common.data.pixels.layout import Layout
from common.data.readers import memory
from common.data.stored import Found
from common.errors import ConfigError
from common.model import CapsuleModel
from common.runs import RunFolder
from common.steps import Batched

ARRAY = "X"  # The `dataset` of a config whose images came in memory.
SHARED = ("epochs", "batch_size", "learning_rate", "image_shape", "image_size", "pixel_max")


def _find(images: Any, config: Config, row_sizes: tuple[int, ...] = ()) -> Found:
    if config.dataset != ARRAY:
        return readers.find(config, None, row_sizes)
    if hasattr(images, "toarray"):
        raise TypeError("sparse input is not supported: pass X.toarray()")
    return memory.find(np.asarray(images), ARRAY)


def _name(images: Any) -> str:
    return os.fspath(images) if isinstance(images, str | os.PathLike) else ARRAY


class ImageEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """X is an array of images, as rows or with their axes, or whatever `--dataset` takes."""

    _model_type: ClassVar[type[CapsuleModel]]
    _task_type: ClassVar[Callable]
    _fields: ClassVar[dict[str, str]]  # The config field of each parameter that is not SHARED.

    model_: Any
    random_state: Any
    limits: bool
    settings: dict[str, Any] | None
    folder: str | os.PathLike | None

    @classmethod
    def _parameters(cls) -> dict[str, str]:
        return {name: name for name in SHARED} | cls._fields

    def _config(self, dataset: str) -> Any:
        kind, seed = self._model_type.config_type, self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        values = {field: getattr(self, name) for name, field in self._parameters().items()}
        values |= {"seed": seed, "dataset": dataset}
        for field in self.settings or ():
            if field in values or field not in kind.names():
                raise ConfigError("settings", f"cannot hold {field!r}: it takes the other fields")
        values = {field: value for field, value in values.items() if value is not None}
        return kind(**values, **(self.settings or {}))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains on X. It never reads y. With a `folder`, it resumes the run there or opens it."""
        config = self._config(_name(X))
        found = _find(X, config)
        dataset = data.split(found, config, self.limits)
        make_task = functools.partial(type(self)._task_type, config, dataset)
        if self.folder is None:
            task = make_task(recording.gains_from_xla(config, len(dataset.train)))
            self.history_, model = training.fit(task), saving.bare(task.model)
        else:
            folder = RunFolder(Path(self.folder).expanduser())
            run = recording.train(make_task, config, dataset, folder, joblib.cpu_count())
            self.history_, model = run.history, saving.load_model(folder.model, self._model_type)
        self._adopt(model)
        if config.dataset == ARRAY:
            self._layout = assembly.layout_of(found.parts[0], config)
            self.n_features_in_ = int(np.prod(self._layout.shape))
        return self

    def _adopt(self, model: CapsuleModel) -> None:
        self.model_, self._traced = model, dict[str, Batched]()
        self._layout = Layout(model.image_shape, False, 3)
        self.n_features_in_ = int(np.prod(model.image_shape))

    @classmethod
    def from_model(cls, model: CapsuleModel) -> Self:
        """A fitted estimator around a trained Keras model, with the parameters that trained it."""
        values = dataclasses.asdict(model.config)
        parameters = {name: values.pop(field) for name, field in cls._parameters().items()}
        defaults = model.config.defaults()
        settings = {k: v for k, v in values.items() if v != defaults[k] and k not in Config.names()}
        estimator = cls(**parameters, random_state=values["seed"], settings=settings or None)
        estimator._adopt(model)
        return estimator

    def _read(self, images: Any) -> Images:
        """The images at the model's size and channels, on the scale that it was trained on."""
        check_is_fitted(self, "model_")
        if isinstance(images, Images):
            return images
        trained, shape = self.model_.config, self.model_.image_shape
        config = Config(dataset=_name(images))
        return data.for_model(functools.partial(_find, images), config, trained, shape, self.limits)

    def _batched(self, method: Callable, *inputs: np.ndarray) -> Any:
        """Applies one of this estimator's methods on tensors, which is traced once."""
        if method.__name__ not in self._traced:
            self._traced[method.__name__] = Batched(method, self.model_.config.batch_size)
        return self._traced[method.__name__](*inputs)

    def __getstate__(self) -> dict[str, Any]:
        """Holds the model as its config and its weights, which later releases can read."""
        state = dict(super().__getstate__())
        if state.pop("_traced", None) is not None:
            state["model_"] = self.model_.get_config(), self.model_.get_weights()
            state["_layout"] = tuple(self._layout)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(type(self)().get_params() | state)  # An older one lacks parameters.
        if "model_" in state:
            config, weights = state["model_"]
            self.model_, self._traced = self._model_type.from_config(config), {}
            self.model_.set_weights(weights)
            self._layout = Layout(*state["_layout"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
