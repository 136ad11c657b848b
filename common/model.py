"""What the two Keras models share: their config, their seeds and their running losses."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from common import formats, replicas
from common.config import TrainingConfig
from common.xla import Tensor, barrier


def weight_seeds(seed: int) -> Iterator[int]:
    """Yields an independent seed for each initializer of a model."""
    for index in itertools.count():
        yield int(np.random.default_rng([seed, 0, index]).integers(2**30))


class RunningMeans(keras.metrics.Metric):
    """Means over the examples of an epoch, all in one variable so that a step updates them once."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(name="running_means")
        self.names = tuple(names)
        shape = (len(names) + 1,)  # The last is the count.
        self.sums = self.add_variable(shape, "zeros", "float32", replicas.SAME_ON_ALL, "sums")

    def update_state(self, values: Mapping[str, Tensor], count: Tensor) -> None:
        means = ops.stack([*(values[name] for name in self.names), 1.0])
        self.sums.assign_add(means * ops.cast(count, self.dtype))

    def result(self) -> dict[str, Tensor]:
        means = self.sums[:-1] / ops.maximum(self.sums[-1], 1.0)
        return dict(zip(self.names, ops.unstack(means), strict=True))

    def to_floats(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.result().items()}


class CapsuleModel(keras.Model):
    """A model of images [batch, height, width, channels] in [0, 1], built whole from its config."""

    config_type: ClassVar[type[TrainingConfig]]

    def __init__(
        self, config: Any, image_shape: Sequence[int], tracked: Sequence[str], **kwargs: Any
    ) -> None:
        # Under a mixed policy the networks compute in 16 bits, and the losses stay in float32.
        super().__init__(**{"autocast": False} | kwargs)
        if len(image_shape) != 3:
            raise ValueError(f"image_shape must be (height, width, channels), not {image_shape}")
        self.config = config
        self.image_shape = tuple(int(size) for size in image_shape)
        self.running = RunningMeans(tracked)

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [self.running]

    def draw(self, shape: Sequence, stream: int = 0) -> Tensor:
        """Uniform draws in [0, 1) for this step. They have no state, which makes resume exact.

        They are made from Philox's raw bits, because only those are the same with and without XLA.
        A replica takes its own rows of the whole batch's draws.
        """
        start, rows = replicas.place(shape[0])
        step = tf.cast(self.optimizer.iterations, tf.int64)
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=(rows, *shape[1:]),
            key=tf.constant([self.config.seed + (stream << 32)], tf.uint64),
            counter=tf.cast(tf.stack([0, step]), tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
            dtype=tf.int32,
        )
        bits = bits[start : start + shape[0]] if replicas.count() > 1 else bits
        return tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2.0**-23

    def descend(self, tape: tf.GradientTape, loss: Tensor) -> None:
        """Takes one optimizer step on the loss that the tape recorded.

        Each replica holds the whole batch's loss, and their gradients are summed.
        """
        weights = self.trainable_weights
        scale = self.optimizer.scale_loss(ops.ones_like(loss) / replicas.count())
        gradients = tape.gradient(
            loss, [w.value for w in weights], scale, unconnected_gradients="zero"
        )
        self.optimizer.apply([barrier(gradient) for gradient in gradients], weights)

    def get_config(self) -> dict[str, Any]:
        return {
            "format": formats.FORMAT,
            "name": self.name,
            "config": self.config.to_dict(),
            "image_shape": list(self.image_shape),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        formats.check(config.get("format"), "this model")
        settings = cls.config_type.from_dict(config["config"])
        return cls(settings, config["image_shape"], name=config["name"])  # type: ignore[call-arg]
