"""A gallery of a few rows of a run's images, each with its name."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from common.data.images import Dataset, to_bytes, to_unit
from common.runs.record import Record
from common.views import pages

ROW = 8  # Images in a row.


class Card(NamedTuple):
    images: Sequence[np.ndarray]  # 8-bit [H, W, C], shown one over the other.
    lines: Sequence[str]


class Section(NamedTuple):
    title: str
    note: str
    rows: dict[str, list[Card]]


def card(data: Dataset, row: int, score: str, *more: np.ndarray) -> Card:
    """Returns a scored image with its name and its label, over any `more` images."""
    labels = data.test.labels
    label = [] if labels is None else [f"label {data.class_names[labels[row]]}"]
    image = to_bytes(to_unit(data.test.pixels[row]))
    return Card([image, *more], [data.test.names()[row], *label, score])


def ends(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first rows of a ranking, and the last ones from the end. None is in both."""
    first = order[: min(ROW, (len(order) + 1) // 2)]
    return first, order[len(first) :][::-1][:ROW]


def page(run: Record, data: Dataset, sections: Sequence[Section]) -> str:
    return pages.render(
        "gallery.html",
        **pages.heading(run, data),
        count=len(data.test),
        sections=sections,
        uri=pages.picture_uri,
    )
