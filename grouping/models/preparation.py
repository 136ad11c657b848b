"""What a fitted grouping keeps so that it can read new input as it read its own."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from common.graph.memory import ClusterMemory
from cvl.vectors.features import Features


@dataclasses.dataclass(frozen=True)
class Preparation(Features):
    backbone_digest: str | None = None  # The hash of the weights that embedded the pictures.
    memory: ClusterMemory = dataclasses.field(default_factory=ClusterMemory)
    groups: list[str] | None = None  # The name of each cluster, once a person has named any.

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "backbone": self.backbone_digest,
            "clustered": self.memory.to_text(),
            "groups": self.groups,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return dataclasses.replace(
            super().from_json(stored),
            backbone_digest=stored["backbone"],
            memory=ClusterMemory.from_text(stored.get("clustered", "")),
            groups=stored.get("groups"),
        )
