"""Every use of a library's private interface. Each has a test, which a new version would fail.

Where the interface only serves speed, its absence costs that speed and nothing else.
"""

import contextlib
from typing import Any


def sublayers(layer: Any) -> list[Any]:
    """Returns the layers directly within a Keras layer. Only a `Model` lists them publicly."""
    return layer._flatten_layers(include_self=False, recursive=False)


def is_tracing_for_xla() -> bool:
    """Tells whether TensorFlow is tracing the caller with `jit_compile=True`."""
    import tensorflow as tf

    with contextlib.suppress(AttributeError):
        return tf.inside_function() and tf.__internal__.get_enclosing_xla_context() is not None
    return False


def is_tracing_for_one_gradient(tensors: list[Any]) -> bool:
    """Tells whether TensorFlow is tracing the caller, and one tape watches some of the tensors."""
    import tensorflow as tf

    with contextlib.suppress(AttributeError, ImportError):
        from tensorflow.python.ops import gradients_util

        order = gradients_util.PossibleTapeGradientTypes(list(map(tf.convert_to_tensor, tensors)))
        return tf.inside_function() and order == gradients_util.POSSIBLE_GRADIENT_TYPES_FIRST_ORDER
    return False


def optimization_barrier(values: list[Any]) -> list[Any]:
    """Returns TensorFlow's tensors, past an operation that XLA does not fuse across."""
    from tensorflow.compiler.tf2xla.python import xla

    return xla.optimization_barrier(*values)


def float32_product(a: Any, b: Any) -> Any:
    """Multiplies two of TensorFlow's bfloat16 matrices under XLA, and keeps the sums in float32."""
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla
    from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers

    axes = DotDimensionNumbers(lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0])
    return xla.dot_general(a, b, axes, None, tf.float32)


def processor_features() -> dict[str, bool]:
    """Returns NumPy's table of the instruction sets that this processor has."""
    with contextlib.suppress(ImportError):
        from numpy._core._multiarray_umath import __cpu_features__

        return __cpu_features__
    return {}
