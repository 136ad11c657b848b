"""Recognises a corrected picture or row again, after the input has changed.

A name alone may have passed to another picture, and the content alone changes with a star rating or
a new column. So a correction holds the name and a fingerprint: a hash of the content and, for a
picture, a perceptual hash of how it looks.
"""

import collections
import functools
import hashlib
import posixpath
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from scipy import fft

from common.data import matching
from grouping.inputs.sources import Source

DIGITS = 16  # A fingerprint keeps this many hexadecimal digits of the content's hash.
MOST_CHANGED_BITS = 8  # The perceptual hashes of unrelated pictures differ in about 32 of 64 bits.


def _look(signature: np.ndarray) -> str:
    """Returns a small picture's perceptual hash: which of its 64 lowest frequencies are strong."""
    grey = np.atleast_3d(signature).mean(axis=2)
    waves = fft.dctn(grey)[:8, :8]
    return np.packbits(waves > np.median(waves)).tobytes().hex()


def _content(fingerprint: str) -> str:
    return fingerprint.partition("-")[0]


class Identities:
    """The names and fingerprints of an input's N pictures or rows."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @functools.cached_property
    def fingerprints(self) -> list[str]:
        """Returns a text for each row. Its dash keeps a spreadsheet from taking it for a number."""
        source = self.source
        if source.pictures:
            pairs = zip(source.keys, source.pictures.signatures, strict=True)
            return [f"{key[:DIGITS]}-{_look(signature)}" for key, signature in pairs]
        # Neither the order of the columns nor the last digits of a value change a row's hash.
        has_titles = len(source.columns or ()) == source.vectors.shape[1]
        order = np.argsort(source.columns or [], kind="stable") if has_titles else slice(None)
        rows = (np.float32(row[order]) + np.float32(0) for row in source.vectors)
        return [f"{hashlib.sha256(row.tobytes()).hexdigest()[:DIGITS]}-row" for row in rows]

    def _looks_like(self, row: int, fingerprint: str) -> bool:
        """Tells whether a picture, turned any way, is the one that had this fingerprint."""
        look = fingerprint.partition("-")[2]
        if not self.source.pictures or len(look) != 16 or set(look) - set("0123456789abcdef"):
            return False
        turned = (np.rot90(self.source.pictures.signatures[row], turns) for turns in range(4))
        changed = ((int(_look(each), 16) ^ int(look, 16)).bit_count() for each in turned)
        return min(changed) <= MOST_CHANGED_BITS

    def rows_of(self, names: Sequence[str], fingerprints: Sequence[str]) -> list[int]:
        """Returns the row that each name and fingerprint stand for, or −1. No row is given twice.

        Only a name that has no fingerprint, as a person writes it, may be the end of a path.
        """
        if not names:
            return []
        source, rows, taken = self.source, [-1] * len(names), set[int]()
        wanted = [
            (matching.plain(name), _content(fingerprint))
            for name, fingerprint in zip(names, fingerprints, strict=True)
        ]
        present = [
            (matching.plain(name), _content(fingerprint))
            for name, fingerprint in zip(source.names, self.fingerprints, strict=True)
        ]

        def pair(
            key: Callable[[str, str], Hashable],
            fits: Callable[[int, str], bool] = lambda row, fingerprint: True,
        ) -> None:
            """Gives each name that has no row yet the first free row with the same key."""
            free = collections.defaultdict[Hashable, collections.deque](collections.deque)
            for row, identity in enumerate(present):
                if row not in taken:
                    free[key(*identity)].append(row)
            for index, identity in enumerate(wanted):
                candidates = free.get(key(*identity)) if rows[index] < 0 else None
                if candidates and fits(candidates[0], fingerprints[index]):
                    rows[index] = candidates.popleft()
                    taken.add(rows[index])

        pair(lambda name, content: (name, content))
        if source.pictures:
            pair(lambda name, content: (posixpath.basename(name), content))
            pair(lambda name, content: content)
            pair(lambda name, content: name, self._looks_like)
        elif source.has_ids:
            pair(lambda name, content: name)
            uses = collections.Counter(content for _, content in present)
            pair(lambda name, content: content, lambda row, _: uses[present[row][1]] == 1)
        else:  # A row's number passes to another row when the table is sorted.
            pair(lambda name, content: content)

        if unknown := {names[i]: i for i, row in enumerate(rows) if row < 0}:
            for row, key in enumerate(source.keys):  # Format 3 knew rows only by these hashes.
                if key in unknown and row not in taken:
                    rows[unknown.pop(key)] = row
                    taken.add(row)

        written = [i for i, row in enumerate(rows) if row < 0 and not fingerprints[i]]
        places = matching.places([names[i] for i in written], source.names, source.paths)
        for index, place in zip(written, places, strict=True):
            if place >= 0 and place not in taken:
                rows[index] = place
                taken.add(place)
        return rows
