"""B-Caps (RaviPrakash, Anwar and Bagci): a VAE whose mean and spread are capsule lengths."""

from bcaps.config import BCapsConfig
from common import lazy

# Here and in the estimator, the paper's code meets ours.
BCapsConfig.parts |= {
    "task": "bcaps.generation.training:GenerativeTask",
    "views": "bcaps.generation.views:of_run",
}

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
