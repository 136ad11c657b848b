"""The settings of a grouping. It has the paper's fields with other defaults, and some more."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from common.config import POSITIVE, Rule, one_of, option, same_option
from common.errors import ConfigError
from cvl.config import PaperConfig

DEFAULT_BACKBONE = "dinov2-small"
LOCAL_BACKBONE = "a local folder"  # A shared model says this in place of the folder's path.
MOST_CLUSTERS = 1000
DEFAULTS: dict[str, Any] = {
    "epochs": 10,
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
class VectorConfig(PaperConfig):
    """The settings of a grouping of photographs or vectors, and of its capsule network."""

    preset: str = option("vectors", "The method.", one_of("vectors"))

    # A dense stem in place of the convolutions.
    filters: tuple[int, ...] = same_option(PaperConfig, "filters", (128, 64))
    capsule_dim: int = same_option(PaperConfig, "capsule_dim", 8)
    decoder_units: int = same_option(PaperConfig, "decoder_units", 64)
    batch_size: int = same_option(PaperConfig, "batch_size", 64)
    mix_channels: bool = same_option(PaperConfig, "mix_channels", True)

    backbone: str | None = option(
        None,
        f"Turns pictures into vectors: {DEFAULT_BACKBONE}, or a folder with a DINOv2 model.",
        Rule(bool, "a name or a folder"),
    )
    picture_size: int = option(
        224,
        "The side in pixels at which the backbone sees a picture. 154 is about twice as fast.",
        Rule(lambda side: 28 <= side <= 1036, "from 28 to 1036"),
    )
    bfloat16: bool | None = option(
        None,
        "Let the backbone multiply in bfloat16, and remember that in the model. "
        "Unset: if the processor has instructions for it.",
    )
    ignore_columns: tuple[str, ...] | None = option(None, "Columns of a table to leave out.")
    method: str = option(
        None,
        "guided cuts a graph of nearest neighbours; paper trains CVL alone. Unset: guided.",
        one_of("guided", "paper"),
    )
    starts: int = option(
        None,
        "With the method paper: trainings, of which the silhouette picks one. Unset: 5.",
        POSITIVE,
    )

    def __post_init__(self) -> None:
        self._set("kernel_sizes", (1,) * len(self.filters))
        super().__post_init__()
        if self.mixer != "cv":
            raise ConfigError("mixer", "must be cv for vectors")
        if self.model_fn:
            raise ConfigError("model_fn", "builds a model of images, and cannot take vectors")

    def without_paths(self) -> Self:
        is_local = self.backbone not in (None, DEFAULT_BACKBONE)
        backbone = LOCAL_BACKBONE if is_local else self.backbone
        return dataclasses.replace(super().without_paths(), backbone=backbone)

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        values = super().defaults(None) | DEFAULTS | ({} if self.method == "paper" else GUIDED)
        # Each capsule gets 1/m of a vote, so among many the transforms must start larger.
        values["transform_std"] = 0.03 * max(10, self.num_clusters)
        return values | {"min_epoch_size": 0 if self.epochs else max(5120, 128 * self.num_clusters)}
