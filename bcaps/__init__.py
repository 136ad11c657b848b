"""B-Caps (RaviPrakash, Anwar and Bagci): a VAE whose mean and spread are capsule lengths."""

from typing import TYPE_CHECKING

from bcaps.config import BCapsConfig
from common import lazy

if TYPE_CHECKING:
    from bcaps.estimator import BCapsAutoencoder, load
    from bcaps.methods import BCaps
    from common.layers import DigitCaps, squash

__all__ = ["BCaps", "BCapsAutoencoder", "BCapsConfig", "DigitCaps", "load", "squash"]
__getattr__ = lazy.exports(
    __name__,
    {
        "BCaps": "bcaps.methods",
        "BCapsAutoencoder": "bcaps.estimator",
        "DigitCaps": "common.layers",
        "load": "bcaps.estimator",
        "squash": "common.layers",
    },
)
