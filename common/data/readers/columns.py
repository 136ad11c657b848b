"""Which columns of a table hold the pixels, the label and the image's name."""

import collections
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from common.config import Config
from common.data.pixels import layout
from common.data.tables import names as titles
from common.errors import ConfigError

LABEL_NAMES = {*titles.LABELS, "y"}
SOURCE_NAMES = titles.SOURCES
NO_LABEL = re.compile(r"nan|n/a|#n/a|#.*[!?]", re.IGNORECASE)  # As pandas and spreadsheets write.

Values = Callable[[list[int]], list[list[str]]]  # Reads some whole columns.


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def is_header(cells: list[str]) -> bool:
    """Tells whether a row is mostly words, or the column numbers that pandas writes."""
    numbers = [float(cell) for cell in cells if is_number(cell)]
    counted = len(numbers) > 3 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return 2 * len(numbers) < sum(bool(cell.strip()) for cell in cells) or counted


class Roles(NamedTuple):
    pixels: list[int]
    label: int | None
    source: int | None

    def label_of(self, cells: list[str]) -> str:
        label = "" if self.label is None else cells[self.label].strip()
        if NO_LABEL.fullmatch(label):
            return ""
        return str(int(float(label))) if is_number(label) and float(label).is_integer() else label

    def source_of(self, cells: list[str]) -> str:
        return "" if self.source is None else cells[self.source].strip()


def _unlikeness(ends: list[str], neighbours: list[str]) -> tuple[float, float]:
    """Returns how much a column's values differ from its neighbour's.

    Those of two pixels hardly do.

    Where most labels equal a blank border, the second number still tells: how much more they vary.
    """
    if not all(map(is_number, {*ends, *neighbours})):
        words = sum(not is_number(cell) for cell in ends)
        return math.inf if 2 * words > len(ends) else 0.0, 0.0
    end, neighbour = (np.sort(np.array(cells, float)) for cells in (ends, neighbours))
    if (end % 1 != 0).any():
        return 0.0, 0.0
    varied = [np.mean(values != values[len(values) // 2]) for values in (end, neighbour)]
    return float(np.median(np.abs(end - neighbour))), max(0.0, float(varied[0] - varied[1]))


def _unnamed_label(values: Values, rest: list[int], origin: str) -> int:
    """Returns the first column, as in Kaggle's MNIST, unless the last looks more like labels."""
    outer = values([rest[0], rest[1], rest[-1], rest[-2]])
    first, last = _unlikeness(*outer[:2]), _unlikeness(*outer[2:])
    if last[0] <= 2 * first[0] and (first[0] or last[1] <= first[1]):
        return rest[0]
    if last[0] == math.inf:
        return rest[-1]
    raise ConfigError(
        "label_column",
        f"must be first or last: the rows of {origin} hold one value more than an image, "
        "and either end could be the label",
    )


def _numbered(names: list[str]) -> list[int]:
    """Returns the most columns that are named alike, as pixel0, pixel1 and so on, in that order."""
    families = collections.defaultdict(list)
    for column, name in enumerate(names):
        if match := re.fullmatch(r"(\D*)(\d{1,9})", name):
            families[match[1]].append((int(match[2]), column))
    largest = max([[], *families.values()], key=len)
    return [column for _, column in sorted(largest)]


def naming(cells: list[str]) -> tuple[int, int]:
    """Ranks rows as headers: above one may lie groups, and below it units or descriptions."""
    names = [cell.strip().lower() for cell in cells]
    known = set(names) & (LABEL_NAMES | SOURCE_NAMES) - {""}
    return len(known) + len(_numbered(names)), len(set(names))


def of(
    header: list[str],
    width: int,
    values: Values,
    config: Config,
    row_sizes: tuple[int, ...],
    origin: str,
) -> Roles:
    names = [name.strip().lower() for name in header]
    wanted = (config.label_column or "").lower()
    named = [i for i, name in enumerate(names) if name in ({wanted} if wanted else LABEL_NAMES)]
    sources = [i for i, name in enumerate(names) if name in SOURCE_NAMES and i not in named]
    rest = [column for column in range(width) if column not in sources]

    def fits(size: int) -> bool:
        return layout.holds_image(size, config.image_shape, row_sizes)

    label, numbered = None, _numbered(names)
    others = sorted(set(rest) - set(numbered))
    if named:
        label = named[0]
    elif wanted in ("first", "last") and rest:
        label = rest[0 if wanted == "first" else -1]
    elif wanted:
        raise ConfigError("label_column", f"names no column of {origin}: {config.label_column!r}")
    elif len(others) == 1 and fits(len(numbered)):
        label = others[0]
    elif len(rest) > 2 and not fits(len(rest)) and fits(len(rest) - 1):
        label = _unnamed_label(values, rest, origin)
    pixels = [column for column in rest if column != label]
    if len(numbered) > len(others) and fits(len(numbered)) and label not in numbered:
        pixels = numbered
    if not pixels or not fits(len(pixels)):
        raise layout.not_an_image(len(pixels), config.image_shape, origin)
    return Roles(pixels, label, sources[-1] if sources else None)
