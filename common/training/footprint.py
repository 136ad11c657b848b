"""How large a run's model would be, from its networks, before any of it is allocated."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from common.backend import devices
from common.config import TrainingConfig


def _values(layer: Any) -> Iterator[int]:
    """What a layer takes for one image, or each layer within it; and any votes."""
    from common.layers import DigitCaps

    if isinstance(layer, DigitCaps):
        yield math.prod(layer.kernel.shape[:3])
    if inner := layer._flatten_layers(include_self=False, recursive=False):
        yield from (count for each in inner for count in _values(each))
    elif (shape := (layer.get_build_config() or {}).get("input_shape")) and not shape[0]:
        yield math.prod(size or 1 for size in shape[1:])


def of(config: TrainingConfig, model_fn: Callable | None, shape: tuple) -> tuple[int, int]:
    """The trainable parameters for images of this shape, and the values that a batch computes."""
    with devices.tensorflow().Graph().as_default():  # A graph's variables hold no memory.
        model = config.part("model").of(config, shape, model_fn)
    parameters = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    decoded = getattr(config, "num_clusters", 1) * (sum(_values(model.decoder)) + math.prod(shape))
    return parameters, config.batch_size * (sum(_values(model.encoder)) + decoded)
