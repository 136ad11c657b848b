"""A person's corrections of a grouping. They are kept by each picture's content, not its name."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from common import files
from common.data import matching
from common.data.tables import frames
from common.data.wording import some
from common.graph.duplicates import Duplicates

log = logging.getLogger(__name__)

FILE = "corrections.json"
YES = {"yes", "true", "1", "x"}


def _unguarded(text: str) -> str:
    """Removes the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return re.sub(r"^'(?=\s*[=+\-@])", "", text)


def read_rows(path: Path) -> list[dict[str, str]]:
    """Reads a CSV file with the columns source and group, and optionally keep."""
    with files.reading(path):
        titles, *rows = frames.read_text(path).to_numpy().tolist()
        titles = [title.lower() for title in titles]
        if not {"source", "group"} <= set(titles):
            raise ValueError(f"it needs the columns source and group, and has {some(titles)}")
    return [dict(zip(titles, map(_unguarded, row), strict=True)) for row in rows]


@dataclasses.dataclass
class Corrections:
    groups: dict[str, str] = dataclasses.field(default_factory=dict)  # By the content's hash.
    kept: dict[str, str] = dataclasses.field(default_factory=dict)  # The name of each chosen copy.
    unmatched: list[dict[str, str]] = dataclasses.field(default_factory=list)  # Rows that wait.

    @classmethod
    def stored_in(cls, folder: Path | None) -> Self:
        if not folder or not (folder / FILE).exists():
            return cls()
        stored = files.read_json(folder / FILE)
        with files.reading(folder / FILE):
            return cls(stored["groups"], stored["kept"], stored["unmatched"])

    def write(self, folder: Path) -> None:
        if any(vars(self).values()) or (folder / FILE).exists():
            files.write_json(folder / FILE, vars(self))

    def add(self, rows: list[dict[str, str]], names: Sequence[str], keys: Sequence[str]) -> None:
        """Applies the rows that name a picture, and keeps the others until one appears.

        A later row replaces an earlier one, and an empty group withdraws a correction.
        """
        rows = list({row["source"]: row for row in (*self.unmatched, *rows)}.values())
        self.unmatched = []
        for row, place in zip(
            rows, matching.places([r["source"] for r in rows], names), strict=True
        ):
            if place < 0:
                self.unmatched.append(row)
                continue
            key = keys[place]
            self.groups.pop(key, None)
            if row["group"]:
                self.groups[key] = row["group"]
            if row.get("keep", "").lower() in YES:
                self.kept.pop(key, None)
                self.kept[key] = names[place]
        if self.unmatched:
            log.warning(
                "%d corrections name nothing in the input, and are kept for a later run: %s",
                len(self.unmatched),
                some([row["source"] for row in self.unmatched]),
            )

    def numbered(self, keys: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Returns each row's corrected group [N] or −1, and the names of those groups."""
        if not self.groups:
            return np.full(len(keys), -1), []
        written = [self.groups.get(key, "") for key in keys]
        numbers = {name: number for number, name in enumerate(sorted(set(written) - {""}))}
        return np.array([numbers.get(name, -1) for name in written]), list(numbers)

    def with_chosen_copies(
        self, duplicates: Duplicates, names: Sequence[str], keys: Sequence[str]
    ) -> Duplicates:
        """Makes each copy that the person chose to keep the original of its set."""
        originals, kinds = duplicates.originals.copy(), list(duplicates.kinds)
        for key, name in self.kept.items():
            rows = [row for row, other in enumerate(keys) if other == key]
            chosen = next((row for row in rows if names[row] == name), rows[0] if rows else None)
            if chosen is not None and (best := originals[chosen]) != chosen:
                originals[originals == best] = chosen
                kinds[best], kinds[chosen] = "set aside by you", ""
        return Duplicates(originals, kinds)
