"""The look of every figure. Nothing here needs a display, or changes matplotlib's global state."""

import collections
import contextlib
import functools
import io
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from PIL import Image

from common.data.pixels import sheets

FONT = "DejaVu Sans"
LONGEST = 20  # Characters of a name.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#999999"


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.6, 3.4), **options: Any
) -> tuple[Figure, list[Axes]]:
    """Returns a figure of equal panels, each of `size` inches, and the panels in reading order."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def literal(text: object) -> str:
    """Keeps matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


@functools.cache
def _font_with(character: str) -> str | None:
    """Returns the family of an installed font that can draw it: matplotlib's own, if that can."""
    families = sorted(
        font_manager.fontManager.ttflist, key=lambda font: (font.name != FONT, font.name)
    )
    for font in families:
        with contextlib.suppress(OSError, RuntimeError):  # The list may outlive a font.
            drawn = font_manager.get_font(font.fname).get_char_index(ord(character))
            if drawn and not font.name.startswith("Last Resort"):  # That one draws boxes.
                return font.name
    return None


def labels(names: Iterable[object]) -> list[str]:
    """Names short enough for a figure. Those cut alike, or that no font draws, get a number."""
    short = [" ".join(str(name).split()) for name in names]
    short = [s if len(s) <= LONGEST else f"{s[: LONGEST - 7]}…{s[-6:]}" for s in short]
    short = [text if all(map(_font_with, text)) else "" for text in short]
    counts = collections.Counter(short)
    return [s if s and counts[s] == 1 else f"{s} #{i}".strip() for i, s in enumerate(short)]


def colour(index: int, count: int) -> Any:
    """Returns one of `count` distinct colours."""
    if count > 20:
        return matplotlib.colormaps["turbo"](index / (count - 1))
    return matplotlib.colormaps["tab10" if count <= 10 else "tab20"](index)


def whole_numbers(axes: Axes, label: str) -> None:
    """Labels an x axis that counts."""
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)


def image_grid(
    axes: Axes, images: np.ndarray, rows: Sequence[object] = (), columns: Sequence[object] = ()
) -> None:
    """Shows 8-bit images [rows, columns, H, W, C], with a name for each row and column."""
    height, width = images.shape[2:4]
    axes.imshow(sheets.tile(images), cmap="gray", vmin=0, vmax=255, interpolation="nearest")
    for axis, names, size in ((axes.yaxis, rows, height), (axes.xaxis, columns, width)):
        centres = np.arange(len(names)) * (size + 1) + (size - 1) / 2
        axis.set_ticks(centres, [literal(name) for name in names], fontsize=8)
    long_names = any(len(str(name)) > 3 for name in columns)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.tick_params("x", rotation=90 if long_names else 0)
    axes.spines[:].set_visible(False)


def scatter(
    axes: Axes, points: np.ndarray, groups: np.ndarray | None, names: Sequence[object] = ()
) -> None:
    """Points [N, 2] in the colours of their groups [N], with a legend if there are few groups."""
    palette = np.array([colour(index, len(names)) for index in range(len(names))])
    colours = BLUE if groups is None else palette[groups]
    size = float(np.clip(15_000 / len(points), 1.5, 14))
    x, y = points.astype(float).T
    axes.scatter(x, y, c=colours, s=size, linewidths=0)
    if groups is not None and len(names) <= 20:
        dots = [Line2D([], [], marker="o", linestyle="", color=shade) for shade in palette]
        axes.legend(
            dots,
            [literal(name) for name in names],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize=8,
            handletextpad=0,
        )


def to_png(figure: Figure) -> bytes:
    for text in figure.findobj(Text):
        if others := sorted(filter(None, set(map(_font_with, text.get_text())) - {FONT})):
            text.set_fontfamily([FONT, *others])
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110, bbox_inches="tight", transparent=False)
    # matplotlib always stores an alpha channel, which is a tenth of the file.
    return sheets.to_png(np.asarray(Image.open(file).convert("RGB")))
