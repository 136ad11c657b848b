"""What the models need of JAX. `on_tensorflow.py` defines the same names, and describes them.

JAX compiles only pure functions, and our models read and assign Keras variables. Within a
`keras.StatelessScope`, those reads and assignments become a function's arguments and results.
"""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from common.backend import batches
from common.backend.xla import Tensor

ALWAYS_COMPILES = True

Variables = Sequence[keras.Variable]


def _pure(function: Callable, variables: Variables) -> Callable:
    """Returns a function of the variables' values and of the arguments.

    That returns the result of `function`, and the values that it has left in the variables.
    """

    def pure(values: Sequence[Tensor], *arguments: Any) -> tuple[Any, list[Tensor]]:
        pairs = list(zip(variables, values, strict=True))
        with keras.StatelessScope(pairs, collect_losses=True) as scope:
            result = function(*arguments)
        return result, [scope.get_current_value(variable) for variable in variables]

    return pure


def _values(variables: Variables) -> list[Tensor]:
    return [variable.value for variable in variables]


def _assign(variables: Variables, values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def is_compiling() -> bool:
    # Only while JAX compiles does it trace even an operation on constants. Our hints were tuned on
    # CPUs, so a GPU gets none of them.
    return not is_concrete(jnp.negative(0)) and is_on_cpu()


def is_on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_plain_training(tensors: Sequence[Tensor]) -> bool:
    return False


def _past_an_idle_loop(*values: Tensor) -> Sequence[Tensor]:
    """Returns the values from a loop that never runs, which XLA cannot know.

    On a CPU, JAX drops its own barrier before it fuses operations. Nothing fuses with a loop.
    """
    hidden = jax.lax.optimization_barrier
    return jax.lax.while_loop(lambda state: state[0], hidden, (hidden(False), values))[1]


# A loop has no gradient, so it hides in a primitive of ours, which is linear and its own transpose.
_BARRIER = Primitive("capsules_barrier")
_BARRIER.def_impl(lambda x: x)
_BARRIER.def_abstract_eval(lambda x: x)
ad.deflinear2(_BARRIER, lambda upstream, _: [_BARRIER.bind(upstream)])
batching.defvectorized(_BARRIER)
mlir.register_lowering(_BARRIER, mlir.lower_fun(_past_an_idle_loop))


def barrier(x: Tensor) -> Tensor:
    return _BARRIER.bind(keras.ops.convert_to_tensor(x))


def together(values: list[Tensor]) -> list[Tensor]:
    return list(_past_an_idle_loop(*values))


def random_source(seed: int) -> Callable[[Sequence, int, Tensor], Tensor]:
    # A seed in a reference is not compiled into the step, so runs can share one compilation.
    with jax.ensure_compile_time_eval():
        stored = jax.new_ref(jax.random.key_data(jax.random.key(seed)))

    def uniform(shape: Sequence, stream: int, step: Tensor) -> Tensor:
        key = jax.random.fold_in(jax.random.wrap_key_data(stored[...]), stream)
        step = keras.ops.convert_to_tensor(step).astype("uint32")
        return jax.random.uniform(jax.random.fold_in(key, step), shape)

    return uniform


def descend(model: keras.Model, objective: Callable[[], tuple[dict, Any]]) -> tuple[dict, Any]:
    weights, optimizer = model.trainable_variables, model.optimizer
    if not optimizer.built:
        optimizer.build(weights)
    others = [*model.non_trainable_variables, *optimizer.variables]

    def scaled_loss(values: list[Tensor]) -> tuple[Tensor, tuple]:
        (terms, step), after = _pure(objective, [*weights, *others])([*values, *_values(others)])
        terms = collections.OrderedDict(terms)  # JAX would sort the keys of a plain dict.
        return optimizer.scale_loss(terms["loss"]), (terms, step, after[len(weights) :])

    gradients, (terms, step, after) = jax.grad(scaled_loss, has_aux=True)(_values(weights))
    _assign(others, after)
    moved, state = optimizer.stateless_apply(
        _values(optimizer.variables), gradients, _values(weights)
    )
    _assign([*weights, *optimizer.variables], [*moved, *state])
    return dict(terms), step


def keras_step(step: Callable) -> Callable:
    """Lets Keras's JAX trainer call `step(model, data)`, with its state before the data."""

    @functools.wraps(step)
    def with_state(model: keras.Model, *arguments: Any) -> Any:
        if len(arguments) == 1:
            return step(model, *arguments)
        state, data = arguments
        of_optimizer = [model.optimizer.variables] if len(state) == 4 else []  # Not in a test step.
        variables, structure = jax.tree.flatten(
            (
                list(model.trainable_variables),
                list(model.non_trainable_variables),
                *map(list, of_optimizer),
                list(model.metrics_variables),
            )
        )
        logs, values = _pure(step, variables)(jax.tree.leaves(state), model, data)
        return collections.OrderedDict(logs), jax.tree.unflatten(structure, values)

    return with_state


def is_concrete(x: Tensor) -> bool:
    return not isinstance(x, jax.core.Tracer)


def gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return jax.grad(lambda point: jnp.sum(function(point)))(x)


def pull_back(function: Callable, arguments: Sequence, upstream: Any) -> Sequence:
    return jax.vjp(function, *arguments)[1](upstream)


def in_slices(route: Callable[[Tensor], Tensor], children: Tensor, size: int) -> Tensor:
    batch = children.shape[0]
    padded = jnp.pad(children, [(0, -batch % size), (0, 0), (0, 0)])
    parents = jax.lax.map(jax.checkpoint(route), padded.reshape(-1, size, *children.shape[1:]))
    return parents.reshape(-1, *parents.shape[2:])[:batch]


class _NotingReads(keras.StatelessScope):
    """Notes each variable that is read within it."""

    def __init__(self) -> None:
        super().__init__()
        self.read: dict[int, keras.Variable] = {}

    def get_current_value(self, variable: keras.Variable) -> Tensor:
        self.read[id(variable)] = variable
        return super().get_current_value(variable)


def compiled(function: Callable, xla: bool = True) -> Callable:
    """Passes in the variables that the function reads, since JAX would freeze their values."""
    variables: list[keras.Variable] | None = None

    @jax.jit
    def of_values(values: list[Tensor], arguments: tuple) -> Any:
        return _pure(function, variables or ())(values, *arguments)[0]

    def call(*arguments: Any) -> Any:
        nonlocal variables
        if variables is None:
            with _NotingReads() as scope:  # A new function, because JAX would reuse an old trace.
                jax.eval_shape(lambda *given: function(*given), *arguments)
            variables = list(scope.read.values())
        return of_values(_values(variables), arguments)

    return call


def as_compiled_part(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return function(x)


def over_batches(function: Callable, size: int, xla: bool) -> Callable[[list[np.ndarray]], Any]:
    one = compiled(function)

    def apply(arrays: list[np.ndarray]) -> Any:
        results = [one(*batch) for batch in batches.each(arrays, size)]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    return apply


class Stepper:
    """Trains on a chunk of examples, batch by batch. On a CPU, a compiled loop is far slower."""

    def __init__(self, model: keras.Model, step: Callable, size: int, xla: bool) -> None:
        everything = [*model.variables, *model.metrics_variables, *model.optimizer.variables]
        self._variables = list({id(variable): variable for variable in everything}.values())
        self._size = size
        pure = _pure(step, self._variables)
        self._step = jax.jit(lambda values, batch: pure(values, batch)[1], donate_argnums=0)

    def __call__(self, chunk: Any) -> None:
        # Each step overwrites the values that it is given, so the first one gets copies.
        values = [jnp.array(value) for value in _values(self._variables)]
        for batch in batches.each(chunk, self._size):
            values = self._step(values, batch)
        _assign(self._variables, jax.block_until_ready(values))


def without_memory(function: Callable[[], Any]) -> Any:
    results = []
    jax.eval_shape(lambda: results.append(function()))
    return results[0]


def bfloat16_product(a: Tensor, b: Tensor) -> Tensor:
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def share_compilations(folder: str) -> None:
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # Initializers add up.


def split_cpu(parts: int) -> None:
    jax.config.update("jax_num_cpu_devices", parts)


def device_names() -> list[str]:
    cpus = [f"cpu:{index}" for index in range(jax.device_count("cpu"))]
    return cpus + [f"gpu:{index}" for index in range(len(gpu_kinds()))]


def gpu_kinds() -> list[str]:
    return [device.device_kind for device in jax.local_devices() if device.platform == "gpu"]


def allows_tf32() -> bool:
    return jax.default_matmul_precision.value not in ("float32", "highest")


def why_no_gpu() -> str:
    try:
        jax.devices("gpu")
    except RuntimeError as error:
        return f"JAX says: {' '.join(str(error).split())}"
    return ""
