"""The settings of a grouping."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from common.config import POSITIVE, Rule, one_of, option
from common.errors import ConfigError
from cvl.vectors.config import VectorConfig

DEFAULT_BACKBONE = "dinov2-small"
LOCAL_BACKBONE = "a local folder"  # A shared model says this in place of the folder's path.
MOST_CLUSTERS = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class GroupingConfig(VectorConfig):
    """The settings of a grouping. Those of the capsule network apply to the method paper."""

    num_clusters: int = option(10, "The number of groups.", POSITIVE)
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
    method: str = option(
        None,
        "guided cuts a graph of nearest neighbours; paper trains CVL alone. Unset: guided.",
        one_of("guided", "paper"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "paper" and self.num_clusters < 2:
            raise ConfigError("num_clusters", "must be 2 or more for the method paper")

    def without_paths(self) -> Self:
        is_local = self.backbone not in (None, DEFAULT_BACKBONE)
        backbone = LOCAL_BACKBONE if is_local else self.backbone
        return dataclasses.replace(super().without_paths(), backbone=backbone)

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        return super().defaults(image_shape) | {"method": "guided"}
