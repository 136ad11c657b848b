"""What the two scikit-learn estimators share."""

import functools
import numbers
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from common import data
from common.backend import devices
from common.config import Config, TrainingConfig, literal
from common.data import assembly
from common.data.images import Dataset, Images
from common.data.pixels.layout import Layout
from common.errors import ConfigError
from common.model import CapsuleModel
from common.runs import model_file
from common.runs.folder import RunFolder
from common.training import loop, run
from common.training.steps import Batched
from common.views import run as views

ARRAY = "X"  # How a config names what came in memory.
SHARED = ("epochs", "batch_size", "learning_rate", "image_shape", "image_size", "pixel_max")


def _name(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else ARRAY


class ImageEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """X is an array of images, a list of paths, or whatever `--dataset` takes."""

    _config_type: ClassVar[type[TrainingConfig]]
    _fields: ClassVar[dict[str, str]]  # The config field of each parameter that is not SHARED.

    model_: Any
    random_state: Any
    limits: bool
    settings: dict[str, Any] | None
    folder: str | os.PathLike | None
    model_fn: Callable | None
    model_options: Mapping[str, Any] | None

    @classmethod
    def _parameters(cls) -> dict[str, str]:
        return {name: name for name in SHARED} | cls._fields

    def _own_model(self) -> dict[str, Any]:
        """The config's fields for `model_fn`. They name it, and nothing imports that name."""
        options = dict(self.model_options or {})
        for name, value in options.items():
            options[name] = value = value.item() if isinstance(value, np.generic) else value
            if literal(repr(value)) != value:
                raise ConfigError("model_options", f"must be Python literals, and {name} is not")
        function = self.model_fn
        if function and not hasattr(function, "__qualname__"):  # A partial would hide its options.
            raise ConfigError("model_fn", "must be a function or a class: pass model_options to it")
        return {
            "model_fn": function and f"{function.__module__}:{function.__qualname__}",
            "model_option": [f"{name}={value!r}" for name, value in options.items()] or None,
        }

    def _config(self, dataset: str, **given: Any) -> Any:
        kind, seed = self._config_type, self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        values = {field: getattr(self, name) for name, field in self._parameters().items()}
        values |= {"seed": seed, "dataset": dataset, **self._own_model()}
        for field in self.settings or ():
            if field in values or field not in kind.names():
                raise ConfigError("settings", f"cannot hold {field!r}: it takes the other fields")
        values = {field: value for field, value in (values | given).items() if value is not None}
        return kind(**{**(self.settings or {}), **values})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains on X. It never reads y. With a `folder`, it resumes the run there or opens it."""
        self._fit(X)
        return self

    def _fit(self, X: Any, features: Any = None) -> Dataset:
        devices.tensorflow()
        config = self._config(_name(X), **{} if features is None else {"features": _name(features)})
        folder = None if self.folder is None else RunFolder(Path(self.folder).expanduser())
        config = (folder.check(config) if folder else config).resolved()
        found = data.find(X, config)
        dataset = run.dataset_of(found, config, self.limits, self.model_fn, features)
        if folder:
            record = run.train(config, dataset, folder, joblib.cpu_count(), self.model_fn)
            views.write(folder, config, dataset, self.model_fn)
            self.history_ = record.history
            self._adopt(model_file.read(folder.model, self._config_type, self.model_fn))
        else:
            xla = run.gains_from_xla(config, len(dataset.train))
            task = run.task_of(config, dataset, self.model_fn, xla)
            self.history_ = loop.fit(task)
            self._adopt(task.model.bare(self.model_fn))
        if config.dataset == ARRAY and not found.pictures:
            self._layout = assembly.layout_of(found.parts[0], config)
            self.n_features_in_ = int(np.prod(self._layout.shape))
        return dataset

    def _adopt(self, model: CapsuleModel) -> None:
        self.model_, self._traced = model, dict[str, Batched]()
        self._layout = Layout(model.image_shape, False, 3)
        self.n_features_in_ = int(np.prod(model.image_shape))

    @classmethod
    def from_model(cls, model: CapsuleModel, model_fn: Callable | None = None) -> Self:
        """A fitted estimator around a trained Keras model, with the parameters that trained it."""
        values = dict(vars(model.config))
        parameters = {name: values.pop(field, None) for name, field in cls._parameters().items()}
        estimator = cls(**parameters, random_state=values["seed"])
        estimator.set_params(model_fn=model_fn, model_options=model.config.options or None)
        defaults = vars(estimator._config(ARRAY).resolved(model.image_shape))
        skipped = {*Config.names(), "model_fn"}
        settings = {k: v for k, v in values.items() if v != defaults[k] and k not in skipped}
        estimator.set_params(settings=settings or None)._adopt(model)
        return estimator

    @classmethod
    def _load(cls, name: str | os.PathLike, package: Path, model_fn: Callable | None) -> Self:
        path = model_file.locate(name, model_file.shipped(package))
        devices.tensorflow()
        model = model_file.read(path, cls._config_type, model_fn)
        return cls.from_model(model, model_fn if model.config.model_fn else None)

    def _read(self, images: Any) -> Images:
        """The images at the model's size and channels, on the scale that it was trained on."""
        check_is_fitted(self, "model_")
        if isinstance(images, Images):
            return images
        asked = Config(**{name: getattr(self, name) for name in ("image_shape", "pixel_max")})
        changed = {  # Since the fit, by `set_params`.
            name: value
            for name in ("image_shape", "pixel_max")
            if (value := getattr(asked, name)) != getattr(self.model_.config, name)
        }
        config = Config(dataset=_name(images), **changed)
        find = functools.partial(data.find, images)
        return read_for(self.model_, find, config, self.limits, type(self).__name__)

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
            devices.tensorflow()
            self.model_ = self._config_type.part("model").from_config(config, self.model_fn)
            self.model_.set_weights(weights)
            self._layout, self._traced = Layout(*state["_layout"]), {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def read_for(
    model: CapsuleModel, find: Callable, config: Config, limited: bool, name: str = "the model"
) -> Images:
    """Reads images as the model's own training images were read."""
    white, stored = model.notes.get("white"), model.notes.get("input_shape")
    how = model.image_shape, limited, white, stored and tuple(stored), name
    return data.for_model(find, config.resolved(), model.config, *how)
