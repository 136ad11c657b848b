"""Capsule layers for Keras 3. Importing this package registers them for `load_model`.

Read `digit_caps.py` and `routing/dynamic.py` first. `fast/` has their tuned forms.
"""

from common.layers.conv_caps import ConvCaps
from common.layers.digit_caps import CapsuleLengths, DigitCaps
from common.layers.fast.convolution import Convolution
from common.layers.primary_caps import PrimaryCaps
from common.layers.routing import AttentionRouting, EMRouting, VariationalRouting, dynamic_routing
from common.layers.routing.attention import exponential_squash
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
    "exponential_squash",
    "length",
    "margin_loss",
    "squash",
]
