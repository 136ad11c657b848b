"""The guided preset's own settings, and its defaults for those of the paper."""

import dataclasses
from typing import Any

from common.config import POSITIVE, Rule, Settings, one_of, option
from common.errors import ConfigError

DEFAULTS: dict[str, Any] = {
    "epochs": 12,
    "min_epoch_size": 12_800,
    "learning_rate": 3e-3,
    "alpha": (1.0,),
    "routings": 3,
    "encoder_start": "drawn",
    "decoder_start": "grey",
    "lambda_reconstruction": 0.01,
    "lambda_activation": 0.0,
    "lambda_clustering": 0.0,
    "lambda_similarity": 0.0,
    "pixel_reduction": "sum",
    "capsule_reduction": "sum",
    "boosting": False,
    "plateau": False,
    "graph_features": "gradients",
    "neighbours": 20,
    "partitions": 11,
    "parts_per_cluster": (2.5, 4.0),
    "merge_balance": 1.5,
    "warp": 1.0,
    "sharpness": 10.0,
    "head": "capsules",
}
SHARED = {"head", "sharpness", "warp"}  # The templates preset has these too, with these defaults.


def _guided(name: str, description: str, rule: Rule) -> Any:
    shown = str(DEFAULTS[name]).strip("()").replace(" ", "")
    presets = "guided and templates presets" if name in SHARED else "guided preset"
    return option(None, f"Ours, for the {presets}: {description}. Unset: {shown}.", rule)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GuidedSettings(Settings):
    """The fields that only the guided preset has. `cvl.CVLConfig` includes them."""

    features: str | None = option(
        None,
        "Ours, for the guided preset: build the graph from these embeddings of the images.",
        Rule(bool, "a .npy, .npz or .csv file"),
    )
    graph_features: str | None = _guided(
        "graph_features", "what the graph compares, without a file", one_of("gradients", "pixels")
    )
    neighbours: int = _guided("neighbours", "edges from each image", POSITIVE)
    partitions: int = _guided("partitions", "partitions of the graph that vote", POSITIVE)
    parts_per_cluster: tuple[float, ...] = _guided(
        "parts_per_cluster",
        "the range of parts that are cut for each cluster, and then merged",
        Rule(lambda parts: 1 <= parts <= 20, "from 1 to 20"),
    )
    merge_balance: float = _guided(
        "merge_balance",
        "how strongly merging favours clusters of one size",
        Rule(lambda power: 0 <= power <= 10, "from 0 to 10"),
    )
    warp: float = _guided(
        "warp", "the strength of the random warps", Rule(lambda s: 0 <= s <= 5, "from 0 to 5")
    )
    sharpness: float = _guided("sharpness", "the factor from activations to logits", POSITIVE)
    head: str = _guided(
        "head", "capsules, or a plain convolutional head as a control", one_of("capsules", "plain")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features and self.graph_features:
            raise ConfigError("graph_features", "cannot be given with features, which replace them")
