"""Reads the couplings of every routed layer in a model, however deeply it is nested."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from common.backend.xla import Tensor
from common.layers.capsules import DigitCaps
from common.layers.routing import dynamic_routing, takes


def routed_layers(parent: keras.Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each routed layer with its path, such as `block_1/conv_caps`."""
    for layer in parent._flatten_layers(include_self=False, recursive=False):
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
    given: dict[str, Tensor] = {}

    def watched(path: str, call: Callable, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        given[path] = inputs
        return call(inputs, *args, **kwargs)

    # Keras has no hook on a layer's inputs, so each layer's `call` is watched during one pass.
    try:
        for path, layer in layers.items():
            vars(layer)["call"] = functools.partial(watched, path, layer.call)
        model(inputs, training=False)
    finally:
        for layer in layers.values():
            vars(layer).pop("call", None)
    return {path: layers[path].couplings(children) for path, children in given.items()}
