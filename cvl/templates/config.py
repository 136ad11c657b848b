"""The templates preset's own settings, and its defaults for those of the paper."""

import dataclasses
from typing import Any

from common.config import NON_NEGATIVE, Rule, Settings, option

DEFAULTS: dict[str, Any] = {
    "epochs": 12,
    "min_epoch_size": 14_400,
    "max_epoch_size": 14_400,  # In 12 epochs, that is 5,400 steps on a set of any size.
    "batch_size": 32,
    "learning_rate": 5e-3,
    "filters": (16, 32, 32),
    "primary_dim": 32,
    "capsule_dim": 16,
    "alpha": (1.0,),
    "routings": 1,
    "encoder_start": "fitted",
    "decoder_start": "grey",
    "lambda_activation": 0.006,
    "lambda_clustering": 0.0,
    "lambda_similarity": 0.0,
    "capsule_reduction": "sum",
    "boosting": False,
    "plateau": False,
    "sharpness": 10.0,
    "head": "capsules",
    "warp": 1.0,
    "framing": True,
    "bend": True,
    "replacement": True,
}
MOST_PIXELS = 64 * 64  # A step's time grows with the pixels, and larger images rarely fit a warp.


def _templates(name: str, description: str, rule: Rule | None = None) -> Any:
    shown = str(DEFAULTS[name]).lower()
    return option(None, f"Ours, for the templates preset: {description}. Unset: {shown}.", rule)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TemplateSettings(Settings):
    """The fields that only the templates preset has. `cvl.CVLConfig` includes them."""

    framing: bool = _templates("framing", "centre each image's ink, and scale it to one size")
    bend: bool = _templates("bend", "let a pose bend its template, beyond an affine map")
    replacement: bool = _templates("replacement", "replace idle capsules with copies of busy ones")
    max_epoch_size: int = _templates(
        "max_epoch_size",
        "an epoch draws at most this many images, and 0 is no limit. Giving epochs implies 0",
        NON_NEGATIVE,
    )
