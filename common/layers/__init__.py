"""Capsule layers for Keras 3. Importing this package registers them for `load_model`.

Read `routing/dynamic.py` first. `fast/` computes the same, tuned, and nothing outside imports it.
"""

from common.layers.capsules import CapsuleLengths, DigitCaps, PrimaryCaps
from common.layers.convolutional import ConvCaps
from common.layers.fast.convolution import Convolution
from common.layers.routing import AttentionRouting, EMRouting, VariationalRouting, dynamic_routing
from common.layers.supervised import Length, Mask, margin_loss
from common.layers.vectors import length, squash

__all__ = [
    "AttentionRouting",
    "CapsuleLengths",
    "ConvCaps",
    "Convolution",
    "DigitCaps",
    "EMRouting",
    "Length",
    "Mask",
    "PrimaryCaps",
    "VariationalRouting",
    "dynamic_routing",
    "length",
    "margin_loss",
    "squash",
]
