"""Estimates the size of a run's model from its networks, before any of it is allocated."""

import math
from collections.abc import Iterator
from typing import Any

from common import backend
from common.backend import internals
from common.config import TrainingConfig
from common.data import limits
from common.layers import DigitCaps
from common.method import Method


def _values(layer: Any) -> Iterator[int]:
    """Yields the number of input values and votes of each innermost layer, for one image."""
    if isinstance(layer, DigitCaps):
        grid = layer.compute_output_shape(layer.get_build_config()["input_shape"])[1:-2]
        yield math.prod(layer.kernel.shape[:3]) * math.prod(size or 1 for size in grid)
    if inner := internals.sublayers(layer):
        yield from (count for each in inner for count in _values(each))
    elif (shape := (layer.get_build_config() or {}).get("input_shape")) and not shape[0]:
        yield math.prod(size or 1 for size in shape[1:])


def of(method: Method, config: TrainingConfig, shape: tuple) -> tuple[int, int]:
    """Counts the trainable parameters, and the values that a batch computes, for this shape."""
    if (pixels := math.prod(shape[:2])) > (most := getattr(config, "most_pixels", math.inf)):
        raise limits.Excess(f"{pixels:,} pixels each, and the limit of this preset is {most:,}")
    model = backend.current().without_memory(lambda: method.build(config, shape))
    parameters = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    decoded = getattr(config, "num_clusters", 1) * (sum(_values(model.decoder)) + math.prod(shape))
    return parameters, config.batch_size * (sum(_values(model.encoder)) + decoded)
