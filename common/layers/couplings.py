"""Reads the couplings of every routed layer in a model, however deeply it is nested."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import keras

from common.backend.xla import Tensor
from common.layers.capsules import CapsuleLengths, DigitCaps
from common.layers.routing import dynamic_routing, takes


def routed_layers(parent: keras.Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each routed layer with its path, such as `block_1/conv_caps`."""
    for layer in parent._flatten_layers(include_self=False, recursive=False):
        if isinstance(layer, DigitCaps):
            yield prefix + layer.name, layer
        else:
            yield from routed_layers(layer, f"{prefix}{layer.name}/")


def of_all_layers(model: keras.Layer, inputs: Tensor) -> dict[str, Tensor]:
    """Returns the couplings [..., parents, children] of each layer whose routing reports them."""
    layers = {
        path: layer
        for path, layer in routed_layers(model)
        if takes(layer.routing or dynamic_routing, "return_couplings")
    }
    if not layers:
        return {}
    # Keras has no hook on a layer's inputs, so each layer's `call` is watched during one pass.
    with contextlib.ExitStack() as stack:
        calls = {
            path: stack.enter_context(mock.patch.object(layer, "call", wraps=layer.call))
            for path, layer in layers.items()
        }
        model(inputs, training=False)
    return {
        path: _with_couplings(layers[path], call.call_args.args[0])[1]
        for path, call in calls.items()
        if call.called
    }


def _with_couplings(layer: DigitCaps, children: Tensor) -> tuple[Tensor, Tensor]:
    kind = DigitCaps if isinstance(layer, CapsuleLengths) else type(layer)
    return kind.call(layer, children, return_couplings=True)
