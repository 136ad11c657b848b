"""Keeps a saved layer computing what it was trained to compute, after a default has changed."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import keras
import numpy as np

from common.backend import internals


class KeepsSwitches(keras.layers.Layer):
    """A layer with arguments that are true by default, and that files up to format 3 lack.

    Those files were trained without them, so a missing switch is off. A file of weights alone has
    no config, so the switches are stored beside the weights too, and are loaded with them.
    """

    switches: ClassVar[tuple[str, ...]]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in self.switches}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # A user's subclass may not take the switches as arguments, so they are set afterwards.
        layer = super().from_config({k: v for k, v in config.items() if k not in cls.switches})
        layer._set_switches(config)
        return layer

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        for name in self.switches:
            store[name] = np.array(getattr(self, name))

    def load_own_variables(self, store: Any) -> None:
        stored = {name: store[name] for name in store.keys()}  # noqa: SIM118 (It is no dict.)
        super().load_own_variables({k: v for k, v in stored.items() if k not in self.switches})
        self._set_switches(stored)

    def _set_switches(self, stored: Mapping[str, Any]) -> None:
        for name in self.switches:
            setattr(self, name, bool(stored.get(name, False)))


def switch_off(parent: keras.Layer) -> None:
    """Makes all layers within `parent` compute as they did up to format 3."""
    for layer in internals.sublayers(parent):
        if isinstance(layer, KeepsSwitches):
            layer._set_switches({})
        switch_off(layer)
