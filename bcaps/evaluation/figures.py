"""The paper's figures, drawn from records. Each takes its runs under the names to show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from common.runs.record import Record
from common.views import plots
from common.views.plots import BLUE, GREEN, GREY, ORANGE

Runs = Mapping[str, Record]


def reconstructions(groups: Mapping[str, Runs], class_name: str | None = None) -> Figure:
    """Draws Figs. 2, 4, 5 and 6: originals above each run's reconstructions of a sampled z.

    Each group is a panel. It shows one image of each class, or several of `class_name`.
    """
    first = next(run for runs in groups.values() for run in runs.values())
    names = list(first.arrays.get("example_names", ()))
    shown = (slice(None), names.index(class_name)) if class_name in names else (0, slice(None))
    columns = [] if class_name in names else plots.labels(names)
    rows = 1 + max(len(runs) for runs in groups.values())
    size = (1.8 + 0.42 * len(first.arrays["reconstructions"][shown]), 1.1 + 0.42 * rows)
    figure, grid = plots.panels(1, len(groups), size)
    for axes, (title, runs) in zip(grid, groups.items(), strict=True):
        lines = {"original": first.arrays["originals"]} if "originals" in first.arrays else {}
        lines |= {name: run.arrays["reconstructions"] for name, run in runs.items()}
        plots.image_grid(axes, np.stack([x[shown] for x in lines.values()]), list(lines), columns)
        axes.set_title(title, fontsize=10)
        axes.set_anchor("N")
    return figure


def latent_maps(runs: Runs) -> Figure:
    """Fig. 3: the expected z of the test images, by label."""
    figure, grid = plots.panels(1, len(runs), (5, 4.2))
    for axes, (title, run) in zip(grid, runs.items(), strict=True):
        arrays = run.arrays
        names = list(arrays.get("class_names", ()))
        plots.scatter(axes, arrays["latent_map"], arrays.get("labels"), plots.labels(names))
        axis = "principal component " if run.config["latent_dim"] > 2 else "z"
        axes.set(title=title, xlabel=f"{axis}1", ylabel=f"{axis}2")
    return figure


def _draw_means(axes: Axes, runs: Sequence[Record], metric: str, shade: str, **style: Any) -> None:
    """Joins the mean over the seeds at each L, and marks each seed where there are several."""
    sizes = np.array([run.config["latent_dim"] for run in runs])
    values, distinct = np.array([run.metrics[metric] for run in runs]), np.unique(sizes)
    means = [values[sizes == size].mean() for size in distinct]
    axes.plot(distinct, means, marker="o", markersize=3.5, color=shade, **style)
    repeated = (sizes == sizes[:, None]).sum(axis=1) > 1
    axes.plot(sizes[repeated], values[repeated], "_", markersize=11, color=shade, alpha=0.7)


def against_latent_dim(
    datasets: Mapping[str, Mapping[str, Sequence[Record]]], metric: str, label: str
) -> Figure:
    """Draws Figs. 7 to 9: a metric against L, with a panel for each data set."""
    figure, grid = plots.panels(1, len(datasets), (5.2, 3.6))
    for axes, (title, models) in zip(grid, datasets.items(), strict=True):
        for (name, runs), shade in zip(models.items(), (BLUE, ORANGE, GREEN), strict=False):
            _draw_means(axes, runs, metric, shade, label=name)
            _draw_means(axes, runs, f"{metric}_expected", shade, linestyle=":", fillstyle="none")
        axes.plot([], [], "o:", color=GREY, fillstyle="none", label="with the expected z")
        axes.plot([], [], "_", color=GREY, markersize=11, label="each of several seeds")
        ceilings = {run.metrics.get(f"{metric}_original") for rs in models.values() for run in rs}
        for ceiling in filter(None, ceilings):
            axes.axhline(ceiling, color="black", linestyle="--", linewidth=1, label="originals")
        axes.set(title=plots.literal(title), ylabel=label)
        plots.whole_numbers(axes, "latent dimension L")
    grid[0].legend(frameon=False, fontsize=8)
    return figure


def of_run(run: Record) -> dict[str, Figure]:
    """Returns the figures that one run can give."""
    return {
        "reconstructions": reconstructions({"": {"reconstruction": run}}),
        "latent_map": latent_maps({"": run}),
    }
