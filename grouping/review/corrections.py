"""A person's corrections of a grouping, as its folder remembers them from run to run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from common import files
from common.graph.duplicates import Duplicates
from grouping import migrate
from grouping.review.identity import Identities
from grouping.review.lines import LISTED, Line

FILE = "corrections.json"


@dataclasses.dataclass
class Corrections:
    """The corrections of one input. The numbers are its rows."""

    # The groups that a person wrote into a file. Similar rows follow these.
    listed: dict[int, str] = dataclasses.field(default_factory=dict)
    # The groups that the gallery showed when it was saved, and how the person decided any of them.
    saved: dict[int, str] = dataclasses.field(default_factory=dict)
    decided: dict[int, str] = dataclasses.field(default_factory=dict)
    kept: list[int] = dataclasses.field(default_factory=list)  # Chosen copies, the latest last.
    waiting: list[Line] = dataclasses.field(default_factory=list)  # These match no row.

    @classmethod
    def stored_in(cls, folder: Path | None, identities: Identities) -> Self:
        corrections = cls()
        if folder and (folder / FILE).exists():
            stored, source = files.read_json(folder / FILE), identities.source
            with files.reading(folder / FILE):
                present = zip(source.names, source.keys, identities.fingerprints, strict=True)
                lines = migrate.corrections(stored, present)["lines"]
                corrections._place([Line(**line) for line in lines], identities)
        return corrections

    def write(self, folder: Path, identities: Identities) -> None:
        kept = set(self.kept)
        lines = self.waiting + [
            Line(
                identities.source.names[row],
                self.listed.get(row) or self.saved.get(row, ""),
                row in kept,
                self.decided.get(row, "") if row in self.saved else LISTED,
                identities.fingerprints[row],
            )
            for row in sorted({*self.listed, *self.saved, *kept})
        ]
        if lines or (folder / FILE).exists():
            files.write_json(folder / FILE, {"lines": [line._asdict() for line in lines]})

    def _place(self, lines: Sequence[Line], identities: Identities) -> None:
        """Gives each line to its row, in place of what that row had. The others wait."""
        rows = identities.rows_of([x.source for x in lines], [x.fingerprint for x in lines])
        outdated = set()
        for line, row in zip(lines, rows, strict=True):
            if row < 0:
                self.waiting += [line] if line.group or line.keep else []
                continue
            for earlier in (self.listed, self.saved, self.decided):
                earlier.pop(row, None)
            if line.group:
                (self.saved if line.is_from_gallery else self.listed)[row] = line.group
            if line.group and line.is_from_gallery and line.decided:
                self.decided[row] = line.decided
            if line.is_from_gallery:
                outdated.add(row)
        self.kept = [row for row in self.kept if row not in outdated]
        self.kept += [row for line, row in zip(lines, rows, strict=True) if line.keep and row >= 0]

    def add(self, lines: Sequence[Line], identities: Identities) -> None:
        """Applies a file's lines. A later line for a picture replaces an earlier one."""
        latest = {(line.source, line.fingerprint): line for line in lines}
        named = {line.source for line in lines}
        self.waiting = [line for line in self.waiting if line.source not in named]
        if any(line.is_from_gallery for line in lines):  # "Group 3" may be another group by now.
            self.waiting = [line for line in self.waiting if line.decided or line.keep]
        self._place(list(latest.values()), identities)

    def make_way_for(self, count: int) -> None:
        """Forgets saved groups of another number, unless the person decided any of them."""
        names = set(self.saved.values())
        is_decided = self.decided or not all(name.startswith("Group ") for name in names)
        if not is_decided and len(names) != count:
            self.saved.clear()
            self.waiting = [line for line in self.waiting if line.decided or line.keep]

    def choose_copies(self, duplicates: Duplicates) -> Duplicates:
        """Makes each kept copy the original of its set, and forgets earlier choices in that set."""
        chosen = {int(duplicates.originals[row]): row for row in self.kept}
        self.kept = list(chosen.values())
        successors, kinds = np.arange(len(duplicates.originals)), list(duplicates.kinds)
        for best, row in chosen.items():
            successors[best] = row
            kinds[best], kinds[row] = "set aside by you", ""
        return Duplicates(successors[duplicates.originals], kinds)
