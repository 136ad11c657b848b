"""`length`, `squash` and `softmax` with hints for XLA, and the gradient of `squash`."""

from keras import ops

from common.backend.xla import Tensor, barrier, largest, total
from common.layers.vectors import TINY


def _scaled(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Writes x as m·y with m ≥ 1 and |y| ≤ 1 per element. Returns m, y and the length of y.

    The squares of y cannot overflow. Any constant m gives the same results, so it has no gradient.
    """
    m = ops.maximum(barrier(largest(barrier(ops.abs(ops.stop_gradient(x))), axis)), 1.0)
    y = x * (1.0 / m)
    return m, y, ops.sqrt(total(ops.square(y), axis, keepdims=True) + TINY)


def length(x: Tensor, axis: int) -> Tensor:
    m, _, norm = _scaled(x, axis)
    return ops.squeeze(m * norm, axis)


def squash(x: Tensor, axis: int = -1) -> Tensor:
    """Returns x·r / (1 + r²), computed as y·|y| / (1/m² + |y|²) with x = m·y."""
    if "16" in str(x.dtype):
        return ops.cast(squash(ops.cast(x, "float32"), axis), x.dtype)
    m, y, norm = _scaled(x, axis)
    return y * (norm / (ops.square(1.0 / m) + ops.square(norm)))


def squash_gradient(x: Tensor, upstream: Tensor, axis: int) -> Tensor:
    """Returns the gradient g pulled back through `squash`.

    With f(r) = r / (1 + r²) and the unit vector e, it is f·(g + e·⟨e, g⟩·(1 − r²) / (1 + r²)).
    """
    m, y, norm = _scaled(x, axis)
    one, squared = ops.square(1.0 / m), ops.square(norm)
    along = total(y * upstream, axis, keepdims=True) / squared * (one - squared) / (one + squared)
    return (upstream + y * along) * (norm / (one + squared) / m)


def softmax(logits: Tensor, axis: int) -> Tensor:
    """Computes `ops.softmax`, without the transposes that it makes for any axis but the last."""
    logits = barrier(logits)
    weights = barrier(ops.exp(logits - barrier(largest(ops.stop_gradient(logits), axis))))
    return weights * (1.0 / total(weights, axis, keepdims=True))
