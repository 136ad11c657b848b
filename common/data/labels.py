"""Labels as users write them, turned into codes from 0."""

import collections
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from common.data.stored import Input
from common.data.wording import some

MISSING = -1
SHORT = 2  # In labels up to this long, such as letters or genotypes, case may carry meaning.


def _name(label: object) -> str:
    """Returns one text for each way to write a label: 7, 7.0 and "7" are the same."""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, float):
        return "" if np.isnan(label) else str(label).removesuffix(".0")
    return unicodedata.normalize("NFC", str(label)).encode(errors="backslashreplace").decode()


def _order(name: str) -> tuple:
    """Returns a sort key that puts whole numbers first, by value, and then words."""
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


def _gist(name: str) -> str:
    """Returns a label without its case, width, spacing and full stop."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".\0")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", " ", plain) or name.strip()


def respelt(labels: Iterable[object], warn: Callable[[str], object]) -> list[str]:
    """Returns the labels as text. Spellings with one gist become the commonest of them."""
    written = list(map(_name, labels))
    counts, groups = collections.Counter(written), collections.defaultdict(list)
    for name in sorted(
        counts, key=lambda name: (counts[name], name == _gist(name), name), reverse=True
    ):
        groups[_gist(name)].append(name)
    usual, merged, apart = dict[str, str](), list[str](), list[str]()
    for key, names in groups.items():
        words = len(key) > SHORT or key in ("no", "ok")
        usual |= {name: names[0] if words else name.strip() for name in names}
        if len(names) > 1:
            one = len({usual[name] for name in names}) == 1
            (merged if one else apart).append(" and ".join(map(repr, names)))
    if merged:
        warn(f"Took these spellings for one class each: {some(merged)}")
    if apart:
        warn(f"Kept these labels apart, though they are spelt alike: {some(apart)}")
    return [usual[name] for name in written]


def encode(contents: Input) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns each image's code, or MISSING, and the name of each code."""
    given: list[object] = []
    for part in contents.parts:
        labels: Sequence = [""] * part.shape[0] if part.labels is None else part.labels  # type: ignore[assignment]
        given += labels.tolist() if isinstance(labels, np.ndarray) else labels
    written = respelt(given, contents.warnings.append)
    names = sorted(set(written) - {""}, key=_order)
    codes = {name: code for code, name in enumerate(names)}
    known = {str(number): name for number, name in enumerate(contents.class_names)}
    return (
        np.array([codes.get(name, MISSING) for name in written]),
        tuple(known.get(name, name) for name in names),
    )
