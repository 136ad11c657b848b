"""B-Caps (RaviPrakash, Anwar and Bagci): a VAE whose mean and spread are capsule lengths."""

from common import lazy

__all__, __getattr__ = lazy.exports(
    __name__,
    {
        "BCaps": "bcaps.model",
        "BCapsAutoencoder": "bcaps.estimator",
        "BCapsConfig": "bcaps.config",
        "DigitCaps": "common.layers",
        "load": "bcaps.estimator",
        "squash": "common.layers",
    },
)
