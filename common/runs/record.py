"""A record: all that a report needs of a finished run."""

import csv
import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np

from common import files
from common.runs import spreadsheets
from common.runs.migrate import migrate

History = list[dict[str, float]]  # It has one row for each epoch.

RESULT = "result.json"
HISTORY = "history.csv"
ARRAYS = "arrays.npz"
ORIGINALS = "originals.npz"  # The one array that holds images of the data, apart from the rest.
SUMMARY = ("model", "config", "metrics", "provenance")


def write_history(folder: Path, history: History) -> None:
    files.write_text(folder / HISTORY, spreadsheets.to_csv(history) if history else "epoch\n")


def read_history(folder: Path) -> History:
    path = folder / HISTORY
    with files.reading(path), open(path, encoding="utf-8-sig", newline="") as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


@dataclasses.dataclass(frozen=True)
class Record:
    model: str
    config: dict[str, Any]
    metrics: dict[str, Any]
    provenance: dict[str, Any]
    history: History
    arrays: dict[str, np.ndarray]

    @property
    def scored_on_training_images(self) -> bool:
        return self.provenance.get("scored_on") == "train"

    def curve(self, name: str) -> np.ndarray:
        """Returns one column of the history."""
        return np.array([row[name] for row in self.history])

    def write(self, folder: Path) -> None:
        """Writes result.json last: its presence marks the run as finished."""
        write_history(folder, self.history)
        arrays = dict(self.arrays)
        if "originals" in arrays:
            files.write_arrays(folder / ORIGINALS, {"originals": arrays.pop("originals")})
        files.write_arrays(folder / ARRAYS, arrays)
        files.write_json(folder / RESULT, {name: getattr(self, name) for name in SUMMARY})

    @classmethod
    def read(cls, folder: Path) -> Self:
        originals = files.read_arrays(folder / ORIGINALS) if (folder / ORIGINALS).exists() else {}
        with files.reading(folder / RESULT):
            stored = migrate(files.read_json(folder / RESULT))
            return cls(
                **{name: stored[name] for name in SUMMARY},
                history=read_history(folder),
                arrays=files.read_arrays(folder / ARRAYS) | originals,
            )
