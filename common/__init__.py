"""What both papers build on: capsule layers, graphs, data, training and run folders."""

from typing import TYPE_CHECKING

from common import lazy

if TYPE_CHECKING:
    from common.layers import DigitCaps, PrimaryCaps, squash

__all__ = ["DigitCaps", "PrimaryCaps", "squash"]
__getattr__ = lazy.exports(__name__, dict.fromkeys(__all__, "common.layers"))
