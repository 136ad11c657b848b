"""Class-Variational Learning (Steur and Schwenker): one capsule per cluster, without labels."""

from common import lazy

__all__, __getattr__ = lazy.exports(
    __name__,
    {
        "CVL": "cvl.model",
        "CVLClusterer": "cvl.estimator",
        "CVLConfig": "cvl.config",
        "DigitCaps": "common.layers",
        "PrimaryCaps": "common.layers",
        "load": "cvl.estimator",
        "squash": "common.layers",
    },
)
