"""The layers and models that are checked, at the sizes at which they are used."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import keras

import bcaps
import cvl
from common import layers
from common.config import ROUTINGS

IMAGE = (28, 28, 1)


class Case(NamedTuple):
    build: Callable[[], keras.Model]
    shape: tuple[int, ...]  # That of one input.
    has_own_loss: bool = False


def _layer(shape: tuple[int, ...], kind: type, *args: object, **options: object) -> Case:
    def build() -> keras.Model:
        # The gradient of the first layer's weights carries the gradient of this layer's inputs.
        first = keras.layers.Dense(shape[-1], kernel_initializer="identity")
        return keras.Sequential([keras.Input(shape), first, kind(*args, **options)])

    return Case(build, shape)


def all_cases() -> dict[str, Case]:
    cases = {
        "Convolution": _layer((14, 14, 32), layers.Convolution, 64, 3, 2, "same"),
        "PrimaryCaps": _layer((14, 14, 32), layers.PrimaryCaps, 8, 8, activation=None),
        "CapsuleLengths": _layer((8, 64), layers.CapsuleLengths, 10, 64),
        "Length": _layer((10, 16), layers.Length),
        "Mask": _layer((10, 16), layers.Mask),
    }
    for name in ROUTINGS:
        cases[f"DigitCaps-{name}"] = _layer((1152, 8), layers.DigitCaps, 10, 16, routing=name)
        cases[f"ConvCaps-{name}"] = _layer((7, 7, 8, 8), layers.ConvCaps, 8, 8, routing=name)
    for name, model in {"CVL": cvl.CVL, "B-Caps": bcaps.BCaps}.items():
        cases[name] = Case(functools.partial(model, image_shape=IMAGE), IMAGE, True)
    return cases
