"""The look of every figure. Nothing here needs a display, or changes matplotlib's global state."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from common.grids import tile

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#999999"


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.6, 3.4), **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of equal panels, each of `size` inches, and the panels in reading order."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def literal(text: object) -> str:
    """Keeps matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


def colour(index: int, count: int) -> Any:
    """One of `count` distinct colours."""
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
    axes.imshow(tile(images), cmap="gray", vmin=0, vmax=255, interpolation="nearest")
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
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110, bbox_inches="tight")
    return file.getvalue()
