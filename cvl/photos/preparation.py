"""What a fitted grouping keeps so that it can read new input as it read its own."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from common.graph.memory import ClusterMemory
from cvl.photos.space import Space


@dataclasses.dataclass(frozen=True)
class Preparation:
    space: Space
    columns: list[str] | None = None  # The titles of a table's features.
    backbone_digest: str | None = None  # The hash of the weights that embedded the pictures.
    memory: ClusterMemory = dataclasses.field(default_factory=ClusterMemory)
    groups: list[str] | None = None  # The name of each cluster, once a person has named any.

    def to_json(self) -> dict[str, Any]:
        return {
            "space": [self.space.centre.tolist(), self.space.matrix.tolist()],
            "columns": self.columns,
            "backbone": self.backbone_digest,
            "clustered": self.memory.to_text(),
            "groups": self.groups,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        space = Space(*map(np.array, stored["space"]))
        memory = ClusterMemory.from_text(stored.get("clustered", ""))
        return cls(space, stored["columns"], stored["backbone"], memory, stored.get("groups"))
