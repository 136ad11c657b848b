"""What the models need of TensorFlow. `on_jax.py` defines the same names."""

import contextlib
import contextvars
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from common.backend import batches, internals, replicas
from common.backend import xla as hints
from common.backend.xla import Tensor

ALWAYS_COMPILES = False  # A function may also run as a plain graph, without XLA.
FileError = tf.errors.OpError  # TFDS raises it for a damaged file.
# What the function that is being traced runs under, where our own code has decided that.
_RUNS_UNDER = contextvars.ContextVar[str | None]("runs_under", default=None)


@contextlib.contextmanager
def _running_under(way: str) -> Iterator[None]:
    token = _RUNS_UNDER.set(way)
    try:
        yield
    finally:
        _RUNS_UNDER.reset(token)


def is_compiling() -> bool:
    """Tells whether the caller is being traced for XLA."""
    return _RUNS_UNDER.get() == "XLA" or internals.is_tracing_for_xla()


def is_on_cpu() -> bool:
    """Tells whether no accelerator is visible."""
    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def is_plain_training(tensors: Sequence[Tensor]) -> bool:
    """Tells whether a user's plain graph takes one gradient of these tensors, on one CPU."""
    if _RUNS_UNDER.get() or is_compiling() or replicas.count() > 1:
        return False
    return internals.is_tracing_for_one_gradient(list(tensors)) and is_on_cpu()


def barrier(x: Tensor) -> Tensor:
    """Keeps XLA from fusing across `x`, forwards or backwards. It needs XLA."""
    stored = tf.custom_gradient(lambda value: (together([value])[0], hints.barrier))
    return stored(tf.convert_to_tensor(x))


def together(values: list[Tensor]) -> list[Tensor]:
    """Makes XLA store all the `values` before it reads any of them. It needs XLA."""
    return internals.optimization_barrier(values)


def random_source(seed: int) -> Callable[[Sequence, int, Tensor], Tensor]:
    """Returns a function from a shape, a stream and a step to uniform numbers in [0, 1)."""
    # A seed in a variable is not compiled into the step, so runs can share one compilation.
    stored = tf.Variable(seed, trainable=False, dtype=tf.int64)

    def uniform(shape: Sequence, stream: int, step: Tensor) -> Tensor:
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(  # These agree with and without XLA.
            shape=shape,
            key=tf.cast(tf.stack([stored + (stream << 32)]), tf.uint64),
            counter=tf.cast(tf.stack([0, tf.cast(step, tf.int64)]), tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
            dtype=tf.int32,
        )
        return hints.barrier(
            tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2.0**-23
        )

    return uniform


def descend(model: keras.Model, objective: Callable[[], tuple[dict, Any]]) -> tuple[dict, Any]:
    """Takes one optimizer step on the "loss" among the objective's terms, and returns its results.

    Each replica holds the whole batch's loss, and their gradients are summed.
    """
    with tf.GradientTape() as tape:
        terms, step = objective()
    weights = model.trainable_weights
    scale = model.optimizer.scale_loss(tf.ones_like(terms["loss"]) / replicas.count())
    gradients = tape.gradient(
        terms["loss"], [weight.value for weight in weights], scale, unconnected_gradients="zero"
    )
    gradients = [hints.barrier(tf.convert_to_tensor(gradient)) for gradient in gradients]
    # In a plain graph, a weight could otherwise move while a hand-written gradient reads it.
    model.optimizer.apply(tf.tuple(gradients), weights)
    return terms, step


def keras_step(step: Callable) -> Callable:
    """Adapts a model's `train_step(data)` or `test_step(data)` to Keras. Here it fits as it is."""
    return step


def is_concrete(x: Tensor) -> bool:
    """Tells whether a tensor has its values now, and is not being traced."""
    return not tf.is_symbolic_tensor(x)


def pull_back(function: Callable, arguments: Sequence, upstream: Any) -> Sequence:
    """Returns the gradients of the arguments, given that of the result. Each may be a nest."""
    # A tensor that is given twice would otherwise get the sum of its two gradients in both places.
    arguments = tf.nest.map_structure(tf.identity, arguments)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(arguments)
        result = function(*arguments)
    return tape.gradient(result, arguments, upstream, unconnected_gradients="zero")


def gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Returns the gradient at x of the sum of the function's values."""
    return pull_back(lambda point: tf.reduce_sum(function(point)), [x], None)[0]


def in_slices(route: Callable[[Tensor], Tensor], children: Tensor, size: int) -> Tensor:
    """Applies `route` to `size` rows at a time, and again for the gradient. It needs XLA."""

    @tf.custom_gradient
    def routed(slices: Tensor) -> tuple[Tensor, Callable]:
        def gradient(upstream: Tensor, variables: Any = ()) -> Any:
            def step(index: Tensor, d_slices: Any, sums: list[Tensor]) -> tuple:
                with tf.GradientTape() as tape:
                    tape.watch(given := barrier(slices[index]))
                    parents = route(given)
                d_given, d_weights = tape.gradient(
                    parents, (given, list(variables)), upstream[index], unconnected_gradients="zero"
                )
                sums = list(map(tf.add, sums, d_weights))
                return index + 1, d_slices.write(index, barrier(d_given)), sums

            count = tf.shape(slices)[0]
            stored = tf.TensorArray(slices.dtype, count, element_shape=slices.shape[1:])
            start = 0, stored, [tf.zeros(each.shape, each.dtype) for each in variables]
            _, d_slices, sums = tf.while_loop(
                lambda *_: True, step, start, maximum_iterations=count
            )
            return (d_slices.stack(), sums) if variables else d_slices.stack()

        return tf.map_fn(route, slices, fn_output_signature=tf.float32), gradient

    batch = tf.shape(children)[0]
    padded = tf.pad(children, [(0, -batch % size), (0, 0), (0, 0)])
    parents = routed(tf.reshape(padded, (-1, size, *children.shape[1:])))
    return tf.reshape(parents, (-1, *parents.shape[2:]))[:batch]


def compiled(function: Callable, xla: bool = False, **options: Any) -> Any:
    """Traces a function of tensors once for each shape, for XLA or as a wholly plain graph."""
    function = function if xla else _running_under("a plain graph")(function)
    return tf.function(function, jit_compile=xla or None, autograph=False, **options)


def as_compiled_part(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Runs the function and its gradient under XLA, within a graph of `is_plain_training`."""

    @tf.custom_gradient
    def part(x: Tensor) -> tuple[Tensor, Callable]:
        result = compiled(function, xla=True)(x)

        def gradient(upstream: Tensor, variables: Any = ()) -> Any:
            with _running_under("XLA"):  # TensorFlow compiles this too, and does not tell it so.
                # It stops at x, which may itself come from the same variables.
                d_x, *d_variables = tf.gradients(
                    result, [x, *variables], upstream, stop_gradients=[x]
                )
            return (d_x, d_variables) if variables else d_x

        return result, gradient

    return part(x)


def over_batches(function: Callable, size: int, xla: bool) -> Callable[[list[np.ndarray]], Any]:
    """Compiles a function of one batch for a list of arrays, with many batches only under XLA."""
    one = compiled(lambda arrays: function(*arrays))

    def each_batch(arrays: list) -> Any:
        stacked = [tf.reshape(x, (-1, size, *x.shape[1:])) for x in arrays]
        traced = one.get_concrete_function([x[0] for x in stacked])
        results = tf.map_fn(traced, stacked, fn_output_signature=traced.output_dtypes)
        return tf.nest.map_structure(lambda x: tf.reshape(x, (-1, *x.shape[2:])), results)

    chosen = compiled(each_batch, xla=True) if xla else one
    traces: dict[tuple, Callable] = {}  # Looking one up here is quicker than `tf.function` is.

    def apply(arrays: list[np.ndarray]) -> Any:
        tensors, shapes = list(map(tf.constant, arrays)), tuple((x.shape, x.dtype) for x in arrays)
        if shapes not in traces:
            traces[shapes] = chosen.get_concrete_function(tensors)
        return traces[shapes](tensors)

    return apply


def _any_length(arrays: Any) -> Any:
    return tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), arrays)


class Stepper:
    """Trains on a chunk of examples, batch by batch, in one call to TensorFlow."""

    def __init__(self, model: keras.Model, step: Callable, size: int, xla: bool) -> None:
        self._strategy = model.distribute_strategy
        self._train = step
        self._size = size
        self._xla = xla
        self._capacity = 0
        self._compiled = compiled(self._whole_batches, xla=True)
        self._traced: Callable | None = None

    def __call__(self, chunk: Any) -> None:
        if isinstance(self._strategy, tf.distribute.MirroredStrategy):
            # Replicas cannot meet inside a TensorFlow loop, so this one is in Python.
            for batch in batches.each(chunk, self._size):
                self._as_graph(self._mirrored_batch, batch)
            return
        # XLA compiles once for each shape. So every chunk is padded to the longest, and a short
        # last batch, which would not repay its compilation, runs as a plain graph.
        steps = batches.count(chunk) // self._size if self._xla else 0
        if steps:
            self._capacity = max(self._capacity, steps)
            self._compiled(tf.nest.map_structure(self._as_batches, chunk), tf.constant(steps))
        if batches.count(rest := batches.rows(chunk, steps * self._size, None)):
            self._as_graph(self._any_batches, rest)

    def _as_graph(self, function: Callable, arrays: Any) -> None:
        """Runs the function as a plain graph, which is traced once for any number of rows."""
        self._traced = self._traced or compiled(function, input_signature=[_any_length(arrays)])
        self._traced(arrays)

    def _as_batches(self, x: np.ndarray) -> np.ndarray:
        return batches.resized(x, self._capacity * self._size).reshape(-1, self._size, *x.shape[1:])

    def _whole_batches(self, stacked: Any, steps: Tensor) -> None:
        self._loop(steps, lambda i: tf.nest.map_structure(lambda x: x[i], stacked))

    def _any_batches(self, chunk: Any) -> None:
        count, size = tf.shape(tf.nest.flatten(chunk)[0])[0], self._size
        steps = (count + size - 1) // size
        self._loop(steps, lambda i: batches.rows(chunk, i * size, (i + 1) * size))

    def _loop(self, steps: Tensor, batch: Callable) -> None:
        def advance(i: Tensor) -> list[Tensor]:
            self._train(batch(i))
            return [i + 1]

        tf.while_loop(lambda i: i < steps, advance, [0], parallel_iterations=1)

    def _mirrored_batch(self, batch: Any) -> None:
        """Deals the batch out to the replicas, in order."""
        count = tf.shape(tf.nest.flatten(batch)[0])[0]

        def share(context: Any) -> Any:
            index, parts = context.replica_id_in_sync_group, context.num_replicas_in_sync
            return batches.rows(batch, index * count // parts, (index + 1) * count // parts)

        shares = self._strategy.experimental_distribute_values_from_function(share)
        self._strategy.run(self._train, (shares,))


def without_memory(function: Callable[[], Any]) -> Any:
    """Returns the result of a function that builds a model. Its weights get shapes alone."""
    with tf.Graph().as_default():
        return function()


def bfloat16_product(a: Tensor, b: Tensor) -> Tensor:
    """Multiplies two bfloat16 matrices under XLA, and keeps the sums in float32."""
    return internals.float32_product(a, b)


def share_compilations(folder: str) -> None:
    """Makes XLA keep what it compiles in the folder, and look there first."""
    cache, users = "--tf_xla_persistent_cache", os.environ.get("TF_XLA_FLAGS", "")
    os.environ["TF_XLA_FLAGS"] = f'{cache}_directory="{folder}" {cache}_device_types=CPU {users}'


def split_cpu(parts: int) -> None:
    """Makes the CPU count as several devices. Call it before any compute."""
    logical = [tf.config.LogicalDeviceConfiguration()] * parts
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], logical)


def device_names() -> list[str]:
    """Returns the devices as `keras.device` takes them, such as cpu:0 and gpu:0."""
    return [each.name.lower().removeprefix("/device:") for each in tf.config.list_logical_devices()]


def gpu_kinds() -> list[str]:
    """Returns the product name of each GPU that can be used."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [each.get("device_name", "?") for each in details]


def allows_tf32() -> bool:
    """Tells whether a GPU may round the factors of a matrix product to TF32, as recent ones do."""
    return tf.config.experimental.tensor_float_32_execution_enabled()


def why_no_gpu() -> str:
    """Returns what TensorFlow says as it looks for a GPU, which our commands otherwise hide."""
    program = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
    loud = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    said = subprocess.run([sys.executable, "-c", program], env=loud, capture_output=True, text=True)
    lines = (line.partition("] ")[2] for line in said.stderr.splitlines())
    reasons = [line for line in dict.fromkeys(lines) if re.search("cuda|cudnn|gpu", line, re.I)]
    return "TensorFlow says: " + " ".join(reasons[:4]) if reasons else ""
