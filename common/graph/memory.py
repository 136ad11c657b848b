"""Remembers the cluster of each item by a hash, so that a model can repeat a partition exactly."""

import base64
import dataclasses
import hashlib
from collections.abc import Iterable
from typing import Self

import numpy as np

ENTRY = np.dtype([("key", "<u8"), ("cluster", "<i4")])


def keys_of(items: Iterable[np.ndarray | bytes]) -> np.ndarray:
    """Returns a 64-bit hash [N] of the bytes of each item."""
    contents = (item if isinstance(item, bytes) else item.tobytes() for item in items)
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), "<u8")


@dataclasses.dataclass(frozen=True)
class ClusterMemory:
    entries: bytes = b""  # An array of ENTRY, sorted by key.

    @classmethod
    def of(cls, keys: np.ndarray, clusters: np.ndarray) -> Self:
        return cls(np.sort(np.rec.fromarrays([keys, clusters], dtype=ENTRY)).tobytes())

    def recall(self, keys: np.ndarray) -> np.ndarray:
        """Returns the cluster [N] of each key, or −1 for an unknown one."""
        table = np.frombuffer(self.entries, ENTRY)
        if not len(table):
            return np.full(len(keys), -1)
        nearest = table[np.searchsorted(table["key"], keys).clip(max=len(table) - 1)]
        return np.where(nearest["key"] == keys, nearest["cluster"], -1)

    def to_text(self) -> str:
        return base64.b64encode(self.entries).decode()

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(base64.b64decode(text))
