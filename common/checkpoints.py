"""Checkpoints that resume exactly.

Keras's own are not atomic, and lose the state of the schedule. This one is a single file with the
weights, the optimizer's variables and the history, from which everything else follows.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from common import files
from common.errors import UserError
from common.records import History


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    variables: list[np.ndarray]
    history: History
    provenance: dict[str, Any]

    def write(self, path: Path) -> None:
        state = json.dumps({"history": self.history, "provenance": self.provenance})
        arrays = {f"variable_{index}": value for index, value in enumerate(self.variables)}
        files.write_arrays(path, {"state": state.encode(), **arrays}, compress=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            arrays = files.read_arrays(path)
        except UserError as error:
            raise UserError(f"{error}. To train from the start, delete that file") from error
        with files.reading(path):
            state = json.loads(arrays.pop("state").item())
            return cls([arrays[f"variable_{index}"] for index in range(len(arrays))], **state)
