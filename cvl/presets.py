"""The config that users write. It offers the paper's method and our two presets."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

from common.config import IN_MEMORY, one_of, option
from common.errors import ConfigError
from cvl.config import PaperConfig
from cvl.guided import config as guided
from cvl.templates import config as templates

OWN_DEFAULTS = {"guided": guided.DEFAULTS, "templates": templates.DEFAULTS}
# The fields beyond the paper's that each preset has.
OWN_FIELDS = {
    "paper": set[str](),
    "guided": guided.GuidedSettings.names(),
    "templates": templates.TemplateSettings.names() | guided.SHARED,
}
# The paper's config never leaves these unset, so a preset's values fill them at once.
SIZES = {
    name: getattr(PaperConfig, name)
    for name in ("batch_size", "filters", "primary_dim", "capsule_dim")
}


def _size(name: str) -> Any:
    field = next(field for field in PaperConfig.fields() if field.name == name)
    shown = str(SIZES[name]).strip("()").replace(" ", "")
    description = f"{field.metadata['help']} Unset: {shown}, or the preset's."
    return option(None, description, field.metadata["rule"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class CVLConfig(templates.TemplateSettings, guided.GuidedSettings, PaperConfig):
    """The settings of Class-Variational Learning. Each is a flag of `experiments.train_cvl`.

    >>> CVLConfig().resolved((28, 28, 1)).alpha
    (0.7, 0.3)
    >>> CVLConfig(preset="guided").resolved((28, 28, 1)).neighbours
    20
    >>> CVLConfig().batch_size, CVLConfig(preset="templates").batch_size
    (128, 32)
    """

    preset: str = option(
        "paper",
        "The method: paper is that of Section III, and guided and templates are ours.",
        one_of(*OWN_FIELDS),
    )
    batch_size: int = _size("batch_size")
    filters: tuple[int, ...] = _size("filters")
    primary_dim: int = _size("primary_dim")
    capsule_dim: int = _size("capsule_dim")

    def __post_init__(self) -> None:
        for name, size in SIZES.items():
            if getattr(self, name) is None:
                self._set(name, OWN_DEFAULTS.get(str(self.preset), {}).get(name, size))
        super().__post_init__()
        if self.routing != "dynamic" and self.head == "plain":
            raise ConfigError("routing", "does not apply to the plain head")
        for name in sorted(self._unused_fields()):
            if getattr(self, name) is not None:
                presets = (preset for preset, names in OWN_FIELDS.items() if name in names)
                raise ConfigError(name, f"needs the preset {' or '.join(presets)}")
        if self.preset == "templates" and self.decoder_start == "mean_image":
            raise ConfigError(
                "decoder_start", "does not apply to templates, which start by k-means"
            )

    @property
    def most_pixels(self) -> float:
        """Returns the most pixels that an image may have, unless the limits are lifted."""
        return templates.MOST_PIXELS if self.preset == "templates" else math.inf

    def _unused_fields(self) -> set[str]:
        return set.union(*OWN_FIELDS.values()) - OWN_FIELDS[self.preset]

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        values = super().defaults(image_shape)
        if self.preset == "guided":
            values |= guided.DEFAULTS | ({"graph_features": None} if self.features else {})
        if self.preset == "templates":
            # What the user's own settings imply goes before the preset's defaults.
            implied = {"routings"} if self.routing == "attention" else set()
            implied |= {"encoder_start"} if self.transform_std else set()
            values |= {k: v for k, v in templates.DEFAULTS.items() if k not in implied}
            values |= {"min_epoch_size": 0, "max_epoch_size": 0} if self.epochs else {}
        return values

    def to_dict(self) -> dict[str, Any]:
        unused = self._unused_fields()
        return {name: value for name, value in super().to_dict().items() if name not in unused}

    def paths(self) -> dict[str, str]:
        return super().paths() | ({"features": self.features} if self.features else {})

    def without_paths(self) -> Self:
        return dataclasses.replace(super().without_paths(), features=self.features and IN_MEMORY)

    def check_images(self, count: int) -> None:
        if self.preset != "paper" and count < self.num_clusters:
            raise ConfigError("num_clusters", f"must not exceed the {count} training images")
