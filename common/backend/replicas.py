"""The one place that knows of several devices. On one device, each function is the plain one.

Under `tf.distribute`, each replica holds some rows of the batch, and perhaps none. Every statistic
and every loss is taken over the whole batch, so all replicas hold the same value of it.
"""

import contextlib
from typing import Any

import keras
from keras import ops

from common.backend.xla import Tensor

# For state that every replica updates alike.
SAME_ON_ALL = "only_first_replica"


def _context() -> Any:
    """Returns the context of the calling replica, if there are several."""
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context if context and context.num_replicas_in_sync > 1 else None


def count() -> int:
    context = _context()
    return context.num_replicas_in_sync if context else 1


def global_sum(x: Tensor) -> Tensor:
    """Returns the sum of every replica's x. Gradients flow through it."""
    context = _context()
    return context.all_reduce("SUM", x) if context else x


def batch_sum(x: Tensor) -> Tensor:
    return global_sum(ops.sum(x, axis=0))


def batch_size(x: Tensor) -> Tensor:
    return global_sum(ops.cast(ops.shape(x)[0], "float32"))


def batch_mean(x: Tensor) -> Tensor:
    if not _context():
        return ops.mean(x, axis=0)
    return batch_sum(x) / ops.cast(batch_size(x), x.dtype)


def place(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Returns where this replica's `rows` start in the whole batch, and that batch's size."""
    context = _context()
    if not context:
        return 0, rows
    index = context.replica_id_in_sync_group
    sizes = ops.cast(global_sum(ops.one_hot(index, count()) * ops.cast(rows, "float32")), "int32")
    return ops.sum(sizes[:index]), ops.sum(sizes)


def whole_batch(x: Tensor) -> Tensor:
    """Returns the rows of every replica, in their order."""
    context = _context()
    return context.all_gather(x, axis=0) if context else x


def scope(devices: list[str] | None) -> contextlib.AbstractContextManager:
    """Models built in it are mirrored on these devices."""
    if not devices:
        return contextlib.nullcontext()
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices).scope()


def scope_of(model: keras.Model) -> contextlib.AbstractContextManager:
    """Variables made in it are mirrored as the model's are."""
    is_tensorflow = keras.backend.backend() == "tensorflow"
    return model.distribute_strategy.scope() if is_tensorflow else contextlib.nullcontext()
