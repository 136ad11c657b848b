"""Class-Variational Learning (Steur and Schwenker): one capsule per cluster, without labels."""

from common import lazy
from cvl.config import CVLConfig
from cvl.guided.config import GuidedConfig
from cvl.photos.config import VectorConfig

# The one place where the paper's code meets ours.
CVLConfig.presets = {"paper": CVLConfig, "guided": GuidedConfig, "vectors": VectorConfig}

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
