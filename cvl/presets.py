"""The config that users write. It offers the paper's method and our guided preset."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from common.config import IN_MEMORY, one_of, option
from common.errors import ConfigError
from cvl.config import PaperConfig
from cvl.guided import config as guided


@dataclasses.dataclass(frozen=True, kw_only=True)
class CVLConfig(guided.GuidedSettings, PaperConfig):
    """The settings of Class-Variational Learning. Each is a flag of `experiments.train_cvl`.

    >>> CVLConfig().resolved((28, 28, 1)).alpha
    (0.7, 0.3)
    >>> CVLConfig(preset="guided").resolved((28, 28, 1)).neighbours
    20
    """

    preset: str = option(
        "paper",
        "The method: paper is that of Section III, and guided is ours.",
        one_of("paper", "guided"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.routing != "dynamic" and self.head == "plain":
            raise ConfigError("routing", "does not apply to the plain head")
        for name in sorted(guided.GuidedSettings.names()):
            if self.preset != "guided" and getattr(self, name) is not None:
                raise ConfigError(name, "needs the preset guided")

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        values = super().defaults(image_shape)
        if self.preset == "guided":
            values |= guided.DEFAULTS | ({"graph_features": None} if self.features else {})
        return values

    def to_dict(self) -> dict[str, Any]:
        unused = set() if self.preset == "guided" else guided.GuidedSettings.names()
        return {name: value for name, value in super().to_dict().items() if name not in unused}

    def paths(self) -> dict[str, str]:
        return super().paths() | ({"features": self.features} if self.features else {})

    def without_paths(self) -> Self:
        return dataclasses.replace(super().without_paths(), features=self.features and IN_MEMORY)

    def check_images(self, count: int) -> None:
        if self.preset == "guided" and count < self.num_clusters:
            raise ConfigError("num_clusters", f"must not exceed the {count} training images")
