"""The routing algorithms, one in each file. Each turns the children's votes into the parents."""

import inspect
from collections.abc import Callable
from typing import Any

import keras

from common.config import ROUTINGS
from common.layers.routing.attention import AttentionRouting
from common.layers.routing.dynamic import dynamic_routing
from common.layers.routing.em import EMRouting
from common.layers.routing.variational import VariationalRouting

__all__ = ["AttentionRouting", "EMRouting", "VariationalRouting", "dynamic_routing"]


def by_name(name: str, iterations: int) -> Callable | None:
    """Returns a new routing of this name. None stands for the fast form of dynamic routing."""
    match name:
        case "dynamic":
            return None
        case "em":
            return EMRouting(iterations)
        case "variational":
            return VariationalRouting(iterations)
        case "attention":
            return AttentionRouting()
    raise ValueError(f"routing must be one of {', '.join(ROUTINGS)}, or a function, not {name!r}")


def of_config(config: Any) -> Callable | None:
    """Returns a new routing for one layer of CVL or B-Caps, as the model's config describes it."""
    if config.absolute_activations and config.routing == "em":
        return EMRouting(config.routings, relative_activations=False, initial_betas=(0, 0))
    if config.absolute_activations and config.routing == "variational":
        return VariationalRouting(config.routings, relative_activations=False)
    return by_name(config.routing, config.routings)


def takes(routing: Callable, keyword: str) -> bool:
    """Tells whether a routing function or layer has an argument of this name."""
    function = routing.call if isinstance(routing, keras.Layer) else routing
    return keyword in inspect.signature(function).parameters
