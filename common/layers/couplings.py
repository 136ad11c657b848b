"""Reads the couplings of every routed layer in a model, however deeply it is nested."""

from collections.abc import Iterator
from typing import Any

import keras

from common.backend import internals
from common.backend.xla import Tensor
from common.layers.connections import WATCHED
from common.layers.digit_caps import DigitCaps
from common.layers.routing import dynamic_routing, takes


def routed_layers(parent: keras.Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each routed layer with its path, such as `block_1/conv_caps`."""
    for layer in internals.sublayers(parent):
        if isinstance(layer, DigitCaps):
            yield prefix + layer.name, layer
        else:
            yield from routed_layers(layer, f"{prefix}{layer.name}/")


def of_all_layers(model: keras.Layer, inputs: Tensor) -> dict[str, Tensor]:
    """Returns the couplings [sets, parents, children] of each layer whose routing reports them."""
    layers = {
        path: layer
        for path, layer in routed_layers(model)
        if takes(layer.routing or dynamic_routing, "return_couplings")
    }
    if not layers:
        return {}
    given: dict[int, Tensor] = {}
    token = WATCHED.set(given)
    try:
        model(inputs, training=False)
    finally:
        WATCHED.reset(token)
    return {
        path: DigitCaps.call(layer, given[id(layer)], return_couplings=True)[1]
        for path, layer in layers.items()
        if id(layer) in given
    }
