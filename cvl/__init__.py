"""Class-Variational Learning (Steur and Schwenker): one capsule per cluster, without labels."""

from typing import TYPE_CHECKING

from common import lazy
from cvl.presets import CVLConfig

if TYPE_CHECKING:
    from common.layers import DigitCaps, PrimaryCaps, squash
    from cvl.estimator import CVLClusterer, load
    from cvl.methods import CVL

__all__ = ["CVL", "CVLClusterer", "CVLConfig", "DigitCaps", "PrimaryCaps", "load", "squash"]
__getattr__ = lazy.exports(
    __name__,
    {
        "CVL": "cvl.methods",
        "CVLClusterer": "cvl.estimator",
        "DigitCaps": "common.layers",
        "PrimaryCaps": "common.layers",
        "load": "cvl.estimator",
        "squash": "common.layers",
    },
)
