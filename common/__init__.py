"""What both models stand on: capsule layers, data, training and run folders."""

from common import lazy

__all__, __getattr__ = lazy.exports(
    __name__,
    {"DigitCaps": "common.layers", "PrimaryCaps": "common.layers", "squash": "common.layers"},
)
