"""Records which rows or pictures are copies of others."""

from typing import NamedTuple

import numpy as np

from common.graph import neighbours

IDENTICAL = "identical"


class Duplicates(NamedTuple):
    originals: np.ndarray  # [N]: the best row of each row's set, which may be the row itself.
    kinds: list[str]  # What kind of copy each is. An original has an empty text.

    @classmethod
    def none(cls, count: int) -> "Duplicates":
        return cls(np.arange(count), [""] * count)

    @classmethod
    def of_equal_rows(cls, rows: np.ndarray) -> "Duplicates":
        originals = neighbours.first_equal_rows(rows)
        return cls(originals, [IDENTICAL * int(first != i) for i, first in enumerate(originals)])

    @property
    def duplicate_of(self) -> np.ndarray:
        """Returns the row [N] that each row is a copy of, or −1."""
        return np.where(self.originals == np.arange(len(self.originals)), -1, self.originals)
