"""Plots of a score against epochs or against the strength of an attack."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from common.views import plots

DISTURBANCES = {"noise": "Gaussian noise", "fgsm": "FGSM", "pgd": "PGD"}
COLOURS = (plots.ORANGE, plots.BLUE, plots.GREEN)


def draw(axes: Axes, x: Sequence[float], lines: Mapping[str, Sequence]) -> None:
    """Draws each line's mean over its seeds [seeds, x], within the range of the seeds."""
    for index, (label, seeds) in enumerate(lines.items()):
        values, colour = np.array(seeds), COLOURS[index % len(COLOURS)]
        axes.plot(x, values.mean(axis=0), "o-", color=colour, label=label, markersize=4)
        axes.fill_between(x, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.2, lw=0)
    axes.grid(alpha=0.25)


def along(rows: Sequence[dict], disturbance: str, column: str) -> list[float]:
    """Returns one column of a model's robustness under one disturbance."""
    return [row[column] for row in rows if row["disturbance"] == disturbance]
