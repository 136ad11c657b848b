"""Labels as users write them, turned into codes from 0."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from common.data.stored import Found

MISSING = -1


def _name(label: object) -> str:
    """One text for each way to write a label: 7, 7.0 and "7" are the same."""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, float):
        return "" if np.isnan(label) else str(label).removesuffix(".0")
    return unicodedata.normalize("NFC", str(label)).encode(errors="backslashreplace").decode()


def _order(name: str) -> tuple:
    """Whole numbers by value, and then words."""
    return (0, int(name), name) if name.removeprefix("-").isdecimal() else (1, 0, name)


def as_column(labels: np.ndarray, count: int, origin: str) -> np.ndarray:
    """Labels [count], from those or from a column or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (count,):
        raise ValueError(
            f"it has {count} images, and {origin} has labels of shape {labels.shape}: "
            "put a matching pair there"
        )
    return labels


def encode(found: Found) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each image's code, or MISSING, and the name of each code."""
    written: list[str] = []
    for part in found.parts:
        labels: Sequence = [""] * part.shape[0] if part.labels is None else part.labels  # type: ignore[assignment]
        written += map(_name, labels.tolist() if isinstance(labels, np.ndarray) else labels)
    names = sorted(set(written) - {""}, key=_order)
    codes = {name: code for code, name in enumerate(names)}
    known = {str(number): name for number, name in enumerate(found.class_names)}
    return (
        np.array([codes.get(name, MISSING) for name in written]),
        tuple(known.get(name, name) for name in names),
    )
