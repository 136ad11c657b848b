"""Length and squash of capsule vectors, finite in value and gradient from 0 to float32's limit."""

from keras import ops

from common.xla import Tensor, barrier, total

# Keeps a square root's slope finite at zero. It is below float32's resolution for lengths > 1e-8.
TINY = 1e-24


def _scaled(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Writes x as m·y with m ≥ 1 and |y| ≤ 1 per element. Returns m, y and the length of y.

    The squares of y cannot overflow. Any constant m gives the same results, so it has no gradient.
    """
    largest = ops.max(barrier(ops.abs(ops.stop_gradient(x))), axis=axis, keepdims=True)
    m = ops.maximum(barrier(largest), 1.0)
    y = x * (1.0 / m)
    return m, y, ops.sqrt(total(ops.square(y), axis, keepdims=True) + TINY)


def length(x: Tensor, axis: int = -1, keepdims: bool = False) -> Tensor:
    """The Euclidean length along `axis`: a capsule's activation."""
    m, _, norm = _scaled(x, axis)
    return m * norm if keepdims else ops.squeeze(m * norm, axis)


def squash(x: Tensor, axis: int = -1) -> Tensor:
    """Keeps each vector's direction and maps its length r to r² / (1 + r²) (Sabour et al., Eq. 1).

    That is x·r / (1 + r²), or y·|y| / (1/m² + |y|²) with x = m·y.
    """
    x = ops.convert_to_tensor(x)
    if "16" in str(x.dtype):
        return ops.cast(squash(ops.cast(x, "float32"), axis), x.dtype)
    m, y, norm = _scaled(x, axis)
    return y * (norm / (ops.square(1.0 / m) + ops.square(norm)))


def squash_gradient(x: Tensor, upstream: Tensor, axis: int) -> Tensor:
    """The gradient g pulled back through `squash`.

    With f(r) = r / (1 + r²) and the unit vector e, it is f·(g + e·⟨e, g⟩·(1 − r²) / (1 + r²)).
    """
    m, y, norm = _scaled(x, axis)
    one, squared = ops.square(1.0 / m), ops.square(norm)
    along = total(y * upstream, axis, keepdims=True) / squared * (one - squared) / (one + squared)
    return (upstream + y * along) * (norm / (one + squared) / m)
