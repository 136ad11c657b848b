"""The settings that only the guided preset has, and its defaults."""

import dataclasses
from typing import Any

from common.config import NON_NEGATIVE, POSITIVE, Rule, Settings, one_of, option

DEFAULTS: dict[str, Any] = {
    "graph_features": "gradients",
    "neighbours": 20,
    "partitions": 11,
    "parts_per_cluster": (2.5, 4.0),
    "merge_balance": 1.5,
    "warp": 1.0,
    "sharpness": 10.0,
    "head": "capsules",
    "min_epoch_size": 12_800,
}


def _guided(name: str, description: str, rule: Rule) -> Any:
    shown = str(DEFAULTS[name]).strip("()").replace(" ", "")
    return option(None, f"Ours, for the guided preset: {description}. Unset: {shown}.", rule)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GuidedOptions(Settings):
    """Each is None under the paper's preset."""

    features: str | None = option(
        None,
        "Ours, for the guided preset: build the graph from these embeddings, a row an image.",
        Rule(lambda path: path.lower().endswith(".npy"), "a .npy file"),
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
    min_epoch_size: int = _guided(
        "min_epoch_size", "an epoch repeats a small set until it has this many images", NON_NEGATIVE
    )
