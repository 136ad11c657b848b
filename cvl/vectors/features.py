"""What a model of vectors keeps so that it can read new rows as it read its own."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from common.errors import UserError
from common.graph.space import Space


@dataclasses.dataclass(frozen=True)
class Features:
    space: Space
    columns: list[str] | None = None  # The titles of a table's features.

    @property
    def count(self) -> int:
        return len(self.space.centre)

    def points(self, rows: np.ndarray, estimator: str) -> np.ndarray:
        """Maps rows [N, F] to the model's points [N, D]. An error names the `estimator`."""
        if rows.shape[1] != self.count:
            raise UserError(
                f"X has {rows.shape[1]} features, but {estimator} is expecting {self.count} "
                "features as input"
            )
        return self.space(rows)

    def to_json(self) -> dict[str, Any]:
        space = [self.space.centre.tolist(), self.space.matrix.tolist()]
        return {"space": space, "columns": self.columns}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(Space(*map(np.array, stored["space"])), stored["columns"])
