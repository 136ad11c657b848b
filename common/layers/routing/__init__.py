"""The routing algorithms, one in each file. Each turns the children's votes into the parents."""

import inspect
from collections.abc import Callable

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


def of_models(name: str, iterations: int) -> Callable | None:
    """Returns a new routing for a layer of CVL or B-Caps, which is what `--routing` names.

    It weighs each child by its length as it is, as the EM and variational papers do, and starts
    both β at 0. The models set the scale of their children themselves, by their initial weights or
    a batch normalisation, and their recorded studies ran with these settings.
    """
    match name:
        case "em":
            return EMRouting(iterations, relative_activations=False, initial_betas=(0, 0))
        case "variational":
            return VariationalRouting(iterations, relative_activations=False)
    return by_name(name, iterations)


def takes(routing: Callable, keyword: str) -> bool:
    """Tells whether a routing function or layer has an argument of this name."""
    function = routing.call if isinstance(routing, keras.Layer) else routing
    return keyword in inspect.signature(function).parameters
