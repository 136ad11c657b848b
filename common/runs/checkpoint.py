"""Checkpoints that resume exactly.

Keras's own are not atomic, and lose the state of the schedule and of dropout. This one is a single
file with every variable by its name and the history, from which everything else follows.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from common import files
from common.errors import UserError
from common.runs import migrate
from common.runs.record import History


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    arrays: dict[str, np.ndarray]
    history: History
    provenance: dict[str, Any]

    def write(self, path: Path) -> None:
        state = json.dumps({"history": self.history, "provenance": self.provenance})
        files.write_arrays(path, {"state": state.encode(), **self.arrays}, compress=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            arrays = files.read_arrays(path)
        except UserError as error:
            raise UserError(f"{error}. To train from the start, delete that file") from error
        with files.reading(path):
            return cls(arrays, **json.loads(arrays.pop("state").item()))

    def values(self, shapes: dict[str, tuple]) -> dict[str, np.ndarray]:
        """Returns the stored arrays, if they fit variables with these names and shapes."""
        arrays = migrate.checkpoint(self.arrays, shapes)
        for name in {**shapes, **arrays}:
            there, here = arrays[name].shape if name in arrays else None, shapes.get(name)
            if there != here:
                raise UserError(
                    f"the checkpoint is of another network: {name} is {there or 'absent'} there "
                    f"and {here or 'absent'} here. Restore the network, or choose another folder"
                )
        return arrays
