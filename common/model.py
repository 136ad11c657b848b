"""What the two Keras models share: their networks, random numbers, added losses and storage."""

import dataclasses
import inspect
import itertools
import math
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from common import backend, files, keras_inputs
from common.backend import replicas
from common.backend.xla import Tensor
from common.config import TrainingConfig
from common.errors import ConfigError, UserError
from common.layers import stored as stored_layers
from common.runs import migrate

MOST_TERMS = 32
CHECKED_IMAGES = 256  # So many of the images that Keras is given show their scale.

Terms = dict[str, Tensor]  # Loss terms by name.
# Decorates a `train_step(data)` or a `test_step(data)`, so that it works under either back end.
keras_step = backend.current().keras_step


def weight_seeds(seed: int) -> Iterator[int]:
    """Yields an independent seed for each initializer of a model."""
    for index in itertools.count():
        yield int(np.random.default_rng([seed, 0, index]).integers(2**30))


def _refuse_weights(*weights: Any) -> None:
    if any(each is not None for each in weights):
        raise UserError(
            "sample_weight and class_weight are not supported, because the losses rest on "
            "statistics of the whole batch: repeat images instead"
        )


def _shapes(network: keras.Model) -> list[tuple]:
    return [tuple(weight.shape) for weight in network.weights]


class RunningMeans(keras.metrics.Metric):
    """Averages values over an epoch. They share one variable, so a step updates them at once.

    Once one of them is not finite, they all stay as they are, to show which failed first.
    """

    def __init__(self, capacity: int) -> None:
        super().__init__(name="loss")  # By this name, `evaluate` lists the total first.
        self.names: tuple[str, ...] = ()
        shape = (capacity + 1,)  # The last is the count.
        self.sums = self.add_variable(shape, "zeros", "float32", replicas.SAME_ON_ALL, "sums")

    def update_state(self, values: Mapping[str, Tensor], count: Tensor) -> None:
        self.names = tuple(dict.fromkeys([*self.names, *values]))
        unused = [0.0] * (self.sums.shape[0] - len(self.names) - 1)
        means = ops.stack([*(values.get(name, 0.0) for name in self.names), *unused, 1.0])
        is_sound = ops.all(ops.isfinite(self.sums))
        self.sums.assign_add(ops.where(is_sound, means * ops.cast(count, self.dtype), 0.0))

    def result(self) -> dict[str, Tensor]:
        means = self.sums[:-1] / ops.maximum(self.sums[-1], 1.0)
        return dict(zip(self.names, ops.unstack(means), strict=False))

    def to_floats(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.result().items()}


@dataclasses.dataclass(frozen=True)
class InputFormat:
    """Records how the training images were stored, so that new images are read the same way."""

    white: float | None = None  # The value of white, if it had to be inferred.
    shape: tuple[int, ...] | None = None  # [H, W, C] of an array's images, before resizing.


class CapsuleModel(keras.Model):
    """A model of images [batch, height, width, channels] in [0, 1], with an encoder and a decoder.

    Attributes:
        config: the resolved config.
        input_format: how the training images were stored.
    """

    config_type: ClassVar[type[TrainingConfig]]
    terms: ClassVar[tuple[str, ...]]  # The names of the model's own loss terms.
    input_rank: ClassVar[int] = 3  # The number of axes of one input.

    def __init__(
        self, config: Any, image_shape: Sequence[int], own: Mapping[str, Any], **kwargs: Any
    ) -> None:
        # Under a mixed policy the networks compute in 16 bits, and the losses stay in float32.
        super().__init__(**{"autocast": False} | kwargs)
        if len(image_shape) != self.input_rank:
            raise ValueError(f"image_shape must be (height, width, channels), not {image_shape}")
        self.image_shape = tuple(int(size) for size in image_shape)
        self.config = (config or self.config_type()).resolved(self.image_shape)
        self.own_networks = tuple(name for name, network in own.items() if network is not None)
        self.running = RunningMeans(MOST_TERMS + getattr(self.config, "num_clusters", 0))
        self.input_format = InputFormat()
        self._uniform = backend.current().random_source(self.config.seed)
        self._added: dict[str, Callable] = {}

    @classmethod
    def for_run(cls, config: Any, image_shape: Sequence[int], model_fn: Callable | None) -> Self:
        """Builds the model of a run. If the config names a `model_fn`, that function builds it."""
        config = config.resolved(image_shape)
        if not config.model_fn:
            return cls(config, image_shape)  # type: ignore[call-arg]
        if model_fn is None:
            problem = f"must be given: this model was built by {config.model_fn!r}"
            raise ConfigError("model_fn", f"{problem}, and opening it imports nothing")
        try:
            inspect.signature(model_fn).bind(config, image_shape, **config.options)
        except TypeError as error:
            raise ConfigError("model_fn", f"cannot take its options: {error}") from None
        states = random.getstate(), np.random.get_state()
        try:
            random.seed(config.seed)  # Keras draws from it the seed of a layer that has none.
            np.random.seed(config.seed)
            model = model_fn(config, tuple(image_shape), **config.options)
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
        is_same_paper = isinstance(model, CapsuleModel) and model.config_type.model == config.model
        if not is_same_paper or model.config != config or model.compiled:
            problem = f"must return an uncompiled {config.model} model of the config that it gets"
            raise ConfigError("model_fn", problem)
        if config.absolute_activations:  # A checkpoint or a pickle holds no layer's arguments.
            stored_layers.switch_off(model)
        return model if isinstance(model, cls) else cls.extending(model)

    @classmethod
    def extending(cls, model: "CapsuleModel") -> Self:
        """Builds one of our extensions around the networks and loss terms of a paper's model."""
        own = {name: getattr(model, name) for name in model.own_networks}
        extended = cls(model.config, model.image_shape, **own)
        for name in {"encoder", "decoder"} - own.keys():  # The user may have set their weights.
            source, target = getattr(model, name), getattr(extended, name)
            if _shapes(source) == _shapes(target):
                for weight, given in zip(target.weights, source.weights, strict=True):
                    weight.assign(given.value)
        extended._added.update(model._added)
        return extended

    def _check_network(self, name: str, takes: tuple, *gives: Any) -> None:
        """Builds a network, and refuses it unless its outputs have one of the shapes."""
        outputs = getattr(self, name)(keras.KerasTensor((None, *takes)))
        shapes = [x.shape[1:] for x in keras.tree.flatten(outputs)]
        if shapes not in gives:
            raise UserError(f"the {name} must map {takes} to {gives[0]}, and it gives {shapes}")

    @property
    def image_forms(self) -> list[tuple[int, ...]]:
        """Returns the shapes in which one image may be given."""
        grey = [self.image_shape[:2]] if self.image_shape[2:] == (1,) else []
        return [self.image_shape, (math.prod(self.image_shape),), *grey]

    def as_images(self, x: Tensor) -> Tensor:
        """Converts a batch to float32 [B, H, W, C]. Pixels of 8 or 16 bits then run from 0 to 1."""
        if tuple(x.shape[1:]) not in self.image_forms and None not in x.shape[1:]:
            raise UserError(f"the model takes images of {self.image_shape}, not {x.shape[1:]}")
        return ops.reshape(keras_inputs.as_unit(x), (ops.shape(x)[0], *self.image_shape))

    def read(self, x: Tensor) -> Tensor:
        """Applies `as_images` to a user's images, and checks their scale if it can see them."""
        if not keras.backend.is_keras_tensor(x) and backend.current().is_concrete(x):
            self._check_scale(x)
        return self.as_images(x)

    def _check_scale(self, x: Any) -> None:
        if self.input_rank > 1:  # Features have no scale.
            keras_inputs.check_scale(keras_inputs.sample_of(x, CHECKED_IMAGES, most_batches=1))

    def unpack(self, data: Any) -> tuple[Any, Tensor]:
        """Returns a batch's inputs, and its target images or None. Class labels are never read."""
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(data)
        _refuse_weights(weights)
        shape = tuple(getattr(targets, "shape", ()))[1:]
        are_images = self.input_rank > 1 and (len(shape) > 1 or shape in self.image_forms)
        return inputs, targets if are_images else None

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Takes an optimizer as Keras does, and refuses the arguments that would be ignored."""
        if loss or loss_weights or metrics or weighted_metrics:
            raise UserError(
                "this model has its own loss, and would ignore loss and metrics: give compile an "
                "optimizer alone, and add to the loss with add_loss_term"
            )
        super().compile(optimizer, None, None, None, None, *args, **kwargs)

    def compile_from_config(self, config: Mapping[str, Any]) -> None:
        """Compiles a stored model again, without any loss or metrics that it once ignored."""
        ignored = ("loss", "loss_weights", "metrics", "weighted_metrics")
        kept = {name: value for name, value in config.items() if name not in ignored}
        self.compile(**keras.saving.deserialize_keras_object(kept))
        self.optimizer.build(self.trainable_variables)

    # A step sees neither the pixels' values nor, without labels, the weights.

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        _refuse_weights(kwargs.get("sample_weight"), kwargs.get("class_weight"))
        self._check_scale(x)
        return super().fit(x, *args, **kwargs)

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        _refuse_weights(kwargs.get("sample_weight"))
        self._check_scale(x)
        return super().evaluate(x, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        self._check_scale(x)
        return super().predict(x, *args, **kwargs)

    def draw(self, shape: Sequence, stream: int = 0, training: bool = True) -> Tensor:
        """Returns uniform random numbers in [0, 1), which depend only on the seed and the step.

        Because they have no state, a run resumes exactly. Outside training they are the same at
        every step. Each replica takes its own rows of the numbers for the whole batch.
        """
        start, rows = replicas.place(shape[0])
        step = self.optimizer.iterations if training else -1
        draws = self._uniform((rows, *shape[1:]), stream, step)
        return draws[start : start + shape[0]] if replicas.count() > 1 else draws

    def add_loss_term(self, name: str, function: Callable[[Any], Tensor]) -> None:
        """Adds a term to the loss, which is logged as NAME_loss. Call it before training.

        `function` takes the model's `Step`, and returns a number or one for each image.
        """
        key = name.removesuffix("_loss") + "_loss"
        taken = (*self.terms, "regularisation_loss", *self._added)
        if key in taken or not re.fullmatch(r"[A-Za-z]\w*", name) or len(taken) + 1 >= MOST_TERMS:
            raise ValueError(f"{name!r} must be a word, and a new one beside {', '.join(taken)}")
        self._added[key] = function
        self.train_function = self.test_function = None

    def with_total(self, terms: Mapping[str, Tensor], step: Any) -> Terms:
        """Adds the user's terms and the layers' regularisers, and puts the total first."""
        terms = dict(terms)
        for name, function in self._added.items():
            value = ops.cast(function(step), "float32")
            terms[name] = ops.mean(replicas.batch_mean(value)) if len(value.shape) else value
        losses = self.losses
        if losses:
            terms["regularisation_loss"] = sum(ops.sum(ops.cast(x, "float32")) for x in losses)
        return {"loss": sum(terms.values()), **terms}

    def objective(self, data: Any, training: bool) -> tuple[Terms, Any]:
        """Returns a batch's loss terms, with their total as "loss", and the `Step` behind them."""
        raise NotImplementedError

    def descend(self, data: Any) -> tuple[Terms, Any]:
        """Moves the weights one step down the gradient of `objective`, and returns its results."""
        return backend.current().descend(self, lambda: self.objective(data, training=True))

    @keras_step
    def test_step(self, data: Any) -> Terms:
        terms, step = self.objective(data, training=False)
        return self.log(terms, step.images)

    def log(self, values: Mapping[str, Tensor], batch: Tensor) -> Terms:
        """Adds a batch's values to the epoch's means, and returns those."""
        self.running.update_state(values, replicas.batch_size(batch))
        return {name: mean for name, mean in self.running.result().items() if name in values}

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [self.running]

    @property
    def inputs(self) -> list[keras.KerasTensor]:
        """Describes a batch of images, as a functional model does. LiteRT's converter reads it."""
        return [keras.KerasTensor((None, *self.image_shape), name="images")]

    def export(self, filepath: Any, format: str = "tf_saved_model", **kwargs: Any) -> Any:
        """Exports the model as Keras does, with a signature for batches of float32 images."""
        images = keras.InputSpec("float32", (None, *self.image_shape), name="images")
        kwargs.setdefault("input_signature", [images])
        return super().export(filepath, format, **kwargs)

    def fitted_state(self) -> dict[str, Any]:
        """Returns what the model learnt from its data apart from weights, in JSON's types."""
        return {"white": self.input_format.white, "input_shape": self.input_format.shape}

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        shape = state.get("input_shape")
        self.input_format = InputFormat(state.get("white"), shape and tuple(shape))

    def get_config(self) -> dict[str, Any]:
        """Describes the model. Whatever a `model_fn` builds is left out, and so is every path."""
        own = {name: getattr(self, name) for name in self.own_networks} | {"added": {**self._added}}
        return {
            "format": files.FORMAT,
            "model": self.config.model,
            "name": self.name,
            "config": self.config.without_paths().to_dict(),
            "image_shape": list(self.image_shape),
            "fitted": self.fitted_state(),
            "own": {} if self.config.model_fn else keras.saving.serialize_keras_object(own),
        }

    @classmethod
    def from_config(
        cls,
        config: Mapping[str, Any],
        model_fn: Callable | None = None,
        config_type: type[TrainingConfig] | None = None,
    ) -> Self:
        files.check_format(config.get("format"), "this model")
        stored = migrate.model(cls.config_type.model, config)
        settings = (config_type or cls.config_type).from_dict(stored["config"])
        if settings.model_fn:
            model = cls.for_run(settings, stored["image_shape"], model_fn)
        else:
            own = keras.saving.deserialize_keras_object(stored.get("own", {}))
            added = own.pop("added", {})
            model = cls(settings, stored["image_shape"], name=stored["name"], **own)
            model._added.update(added)
        model.set_fitted_state(stored["fitted"])
        return model
