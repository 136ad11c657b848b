"""The settings of CVL on vectors: the paper's fields with other defaults, and two more."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from common.config import POSITIVE, one_of, option, same_option
from common.errors import ConfigError
from cvl.config import PaperConfig

DEFAULTS: dict[str, Any] = {
    "epochs": 10,
    "learning_rate": 3e-3,
    "encoder_start": "drawn",
    "decoder_start": "grey",
    "lambda_reconstruction": 10.0,
    "capsule_reduction": "sum",
    "plateau": False,
    "starts": 5,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class VectorConfig(PaperConfig):
    """The settings of the capsule network for vectors, and of its training."""

    preset: str = option("vectors", "The method.", one_of("vectors"))

    # A dense stem in place of the convolutions.
    filters: tuple[int, ...] = same_option(PaperConfig, "filters", (128, 64))
    capsule_dim: int = same_option(PaperConfig, "capsule_dim", 8)
    decoder_units: int = same_option(PaperConfig, "decoder_units", 64)
    batch_size: int = same_option(PaperConfig, "batch_size", 64)
    mix_channels: bool = same_option(PaperConfig, "mix_channels", True)

    ignore_columns: tuple[str, ...] | None = option(None, "Columns of a table to leave out.")
    starts: int = option(
        None,
        "Trainings of CVL, of which the silhouette picks one. Unset: 5.",
        POSITIVE,
    )

    def __post_init__(self) -> None:
        self._set("kernel_sizes", (1,) * len(self.filters))
        if self.reading == "printed":
            problem = "must be default for a table, since the paper prints a network for images"
            raise ConfigError("reading", problem)
        super().__post_init__()
        if self.mixer != "cv":
            raise ConfigError("mixer", "must be cv for vectors")
        if self.model_fn:
            raise ConfigError("model_fn", "builds a model of images, and cannot take vectors")

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        values = super().defaults(None) | DEFAULTS
        # Each capsule gets 1/m of a vote, so among many the transforms must start larger.
        values["transform_std"] = 0.03 * max(10, self.num_clusters)
        return values | {"min_epoch_size": 0 if self.epochs else max(5120, 128 * self.num_clusters)}
