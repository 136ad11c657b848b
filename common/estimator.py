"""What the two scikit-learn estimators share."""

import dataclasses
import functools
import numbers
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from common import data
from common.backend import devices
from common.config import IN_MEMORY, Config, TrainingConfig, literal
from common.data import assembly
from common.data.images import Dataset, Images
from common.data.pixels.layout import Layout
from common.errors import ConfigError
from common.method import Method
from common.model import CapsuleModel
from common.runs import migrate, model_file
from common.runs.folder import RunFolder
from common.training import loop, run
from common.training.steps import Batched
from common.training.watching import ProgressBar
from common.views import run as views

SHARED = ("epochs", "batch_size", "learning_rate", "image_shape", "image_size", "pixel_max")


def _name(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY


class ImageEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base of both estimators. X is an array, a list of paths, or what `--dataset` takes."""

    _config_type: ClassVar[type[TrainingConfig]]
    _fields: ClassVar[dict[str, str]]  # The config field of each parameter that is not SHARED.

    model_: Any
    random_state: Any
    limits: bool
    verbose: int
    callbacks: Sequence | None
    settings: dict[str, Any] | None
    folder: str | os.PathLike | None
    model_fn: Callable | None
    model_options: Mapping[str, Any] | None

    @staticmethod
    def _method_for(settings: Mapping[str, Any]) -> Method:
        """Returns the method that a config with these fields belongs to."""
        raise NotImplementedError

    def _method(self, settings: Mapping[str, Any]) -> Method:
        return dataclasses.replace(self._method_for(settings), model_fn=self.model_fn)

    @classmethod
    def _parameters(cls) -> dict[str, str]:
        return {name: name for name in SHARED} | cls._fields

    def _own_model(self) -> dict[str, Any]:
        """Returns the config's fields for `model_fn`. They name it, but that is never imported."""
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

    def _config(self, dataset: str, kind: type[Config] | None = None, **given: Any) -> Any:
        """Turns the estimator's parameters into a config. Values that are `given` replace them."""
        kind, seed = kind or self._config_type, self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        values = {field: getattr(self, name) for name, field in self._parameters().items()}
        values |= {"seed": seed, "dataset": dataset, **self._own_model()}
        for field in self.settings or ():
            if field in values or field not in kind.names():
                raise ConfigError(
                    "settings",
                    f"cannot hold {field!r}: it takes config fields that have no parameter",
                )
        values = {field: value for field, value in (values | given).items() if value is not None}
        return kind(**{**(self.settings or {}), **values})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains on X. It never reads y. With a `folder`, it resumes the run there or opens it."""
        self._fit(X)
        return self

    def _callbacks(self) -> list:
        return [*(self.callbacks or ()), *([ProgressBar()] if self.verbose else [])]

    def _fit(self, X: Any, features: Any = None) -> Dataset:
        devices.warn_of_an_unused_gpu()
        config = self._config(_name(X), features=None if features is None else _name(features))
        folder = None if self.folder is None else RunFolder(Path(self.folder).expanduser())
        config = (folder.check(config) if folder else config).resolved()
        method, source = self._method(vars(config)), data.find(X, config)
        dataset = run.dataset_of(method, config, source, self.limits, features)
        if not config.image_shape and any(len(part.shape) == 2 for part in source.parts):
            height, width, _ = dataset.input_shape or dataset.train.shape
            warnings.warn(
                f"Each row of X is taken for a grey image of {height}×{width} pixels. Confirm that "
                "with image_shape, or for a table of features pass a DataFrame with named columns",
                stacklevel=3,
            )
        callbacks = self._callbacks()
        if folder:
            record = run.train(
                method, config, dataset, folder, joblib.cpu_count(), callbacks=callbacks
            )
            views.write(method, folder, dataset)
            self.history_ = record.history
            self._adopt(method.read(folder.model))
        else:
            xla = run.gains_from_xla(config, dataset.train)
            task = run.task_of(method, config, dataset, xla)
            self.history_ = loop.fit(task, callbacks=callbacks)
            self._adopt(method.without_optimizer(task.model))
        if config.dataset == IN_MEMORY and not source.pictures:
            self._layout = assembly.layout_of(source.parts[0], config)
            self.n_features_in_ = int(np.prod(self._layout.shape))
        return dataset

    def _adopt(self, model: CapsuleModel) -> None:
        self.model_, self._traced = model, dict[str, Batched]()
        self._layout = Layout(model.image_shape, False, 3)
        self.n_features_in_ = int(np.prod(model.image_shape))

    @classmethod
    def from_model(cls, model: CapsuleModel, model_fn: Callable | None = None) -> Self:
        """Wraps a trained Keras model in an estimator with the parameters that trained it."""
        values = dict(vars(model.config))
        parameters = {name: values.pop(field, None) for name, field in cls._parameters().items()}
        estimator = cls(**parameters, random_state=values["seed"])
        estimator.set_params(model_fn=model_fn, model_options=model.config.options or None)
        defaults = vars(estimator._config(IN_MEMORY).resolved(model.image_shape))
        skipped = {*vars(Config()), "model_fn"}
        settings = {k: v for k, v in values.items() if v != defaults[k] and k not in skipped}
        estimator.set_params(settings=settings or None)._adopt(model)
        return estimator

    @classmethod
    def _load(cls, path: Path, model_fn: Callable | None) -> Self:
        settings = model_file.description(path, cls._config_type.model)["config"]
        model_fn = model_fn if settings.get("model_fn") else None
        method = dataclasses.replace(cls._method_for(settings), model_fn=model_fn)
        return cls.from_model(method.read(path), model_fn)

    def _read(self, images: Any) -> Images:
        """Reads images at the model's size and channels, on the scale that it was trained on."""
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
        return self._in_batches(method, len(inputs[0]))(*inputs)

    def _in_batches(self, method: Callable, count: int) -> Batched:
        """Returns one of this estimator's methods on tensors, traced once, for `count` inputs."""
        size = 1 if count == 1 else self.model_.config.batch_size  # One needs no padding.
        if (key := f"{method.__name__} {size}") not in self._traced:
            self._traced[key] = Batched(method, size)
        return self._traced[key]

    def __getstate__(self) -> dict[str, Any]:
        """Stores a fitted model as its description and weights, which later releases can read.

        A fitted estimator is meant for sharing, so its state names none of the user's files.
        """
        state = dict(super().__getstate__())
        if state.pop("_traced", None) is not None:
            settings = {k: v for k, v in (self.settings or {}).items() if k != "features"}
            state |= {"folder": None, "callbacks": None, "settings": settings or None}
            state["model_"] = self.model_.get_config(), self.model_.get_weights()
            state["_layout"] = tuple(self._layout)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(type(self)().get_params() | state)  # An older one lacks parameters.
        if "model_" in state:
            description, weights = state["model_"]
            description = migrate.model(self._config_type.model, description)
            self.model_ = self._method(description["config"]).restore(description)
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
    white, shape = model.input_format.white, model.input_format.shape
    return data.for_model(
        find, config, model.config, model.image_shape, limited, white, shape, name
    )
