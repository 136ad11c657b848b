"""The settings of CVL on vectors: the paper's with other defaults, and its own."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

from common.config import POSITIVE, Rule, one_of, option, same_option
from common.errors import ConfigError
from cvl.config import CVLConfig

DEFAULT_BACKBONE = "dinov2-small"
MOST_CLUSTERS = 1000
DEFAULTS: dict[str, Any] = {
    "epochs": 10,
    "recovery_epochs": 0,
    "learning_rate": 3e-3,
    "encoder_start": "drawn",
    "decoder_start": "grey",
    "lambda_reconstruction": 10.0,
    "capsule_reduction": "sum",
    "plateau": False,
    "method": "guided",
    "starts": 5,
}
GUIDED: dict[str, Any] = {"lambda_activation": 0.0, "boosting": False, "starts": 1}


@dataclasses.dataclass(frozen=True, kw_only=True)
class VectorConfig(CVLConfig):
    """What `CVLConfig(preset="vectors")` gives."""

    parts: ClassVar = {"model": "cvl.photos.model:VectorCVL", "estimator": "cvl.photos.estimator"}

    # A dense stem in place of the convolutions.
    filters: tuple[int, ...] = same_option(CVLConfig, "filters", (128, 64))
    capsule_dim: int = same_option(CVLConfig, "capsule_dim", 8)
    decoder_units: int = same_option(CVLConfig, "decoder_units", 64)
    batch_size: int = same_option(CVLConfig, "batch_size", 64)
    mix_channels: bool = same_option(CVLConfig, "mix_channels", True)

    backbone: str | None = option(
        None,
        f"Turns pictures into vectors: {DEFAULT_BACKBONE}, or a folder with a DINOv2 model.",
        Rule(bool, "a name or a folder"),
    )
    method: str = option(
        None,
        "A neighbour graph guides CVL, or the paper's method works alone. Unset: guided.",
        one_of("guided", "paper"),
    )
    starts: int = option(
        None, "Trainings, of which the silhouette picks one. Unset: 5; if guided, 1.", POSITIVE
    )

    def __post_init__(self) -> None:
        self._set("kernel_sizes", (1,) * len(self.filters))
        super().__post_init__()
        if self.model_fn:
            raise ConfigError("model_fn", "builds a model of images, and cannot take vectors")

    def check_images(self, count: int) -> None:
        raise ConfigError("preset", "cannot be vectors in a run on images: use capsules-cluster")

    def unset(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        values = super().unset(None) | DEFAULTS | ({} if self.method == "paper" else GUIDED)
        # Each capsule gets 1/m of a vote, so among many the transforms must start larger.
        values["transform_std"] = 0.03 * max(10, self.num_clusters)
        return values | {"min_epoch_size": 0 if self.epochs else max(5120, 128 * self.num_clusters)}
