"""Checks the sizes that the layers are given, and makes plain integers of NumPy's."""

import numbers
from typing import Any

import numpy as np


def size(name: str, value: Any) -> int:
    """Returns a whole number of at least 1 as an `int`, which a config can store."""
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


def sizes(name: str, value: Any) -> int | tuple[int, ...]:
    """Does the same for one size, or for a sequence that has one for each axis."""
    return tuple(size(name, each) for each in value) if np.ndim(value) else size(name, value)


def for_each_axis(name: str, value: Any, axes: int) -> tuple[int, ...]:
    """Returns a size for each of so many axes. A single size stands for all of them."""
    given = sizes(name, value)
    if isinstance(given, int):
        return (given,) * axes
    if len(given) != axes:
        raise ValueError(f"{name} must be one size, or one for each of {axes} axes, not {given}")
    return given
