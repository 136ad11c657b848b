"""The figures of a run of the templates preset, drawn from its record."""

import math

import numpy as np
from matplotlib.figure import Figure

from common.runs.record import Record
from common.views import plots
from cvl.evaluation import figures

COLUMNS = 20  # The most templates in a row.


def templates_and_fits(run: Record) -> Figure:
    """Shows the templates, and below them some images, their fits, and the images aligned."""
    (templates,), fits = run.arrays["prototype_images"], run.arrays["fit_images"]
    count, height, width, _ = templates.shape
    rows, columns = math.ceil(count / COLUMNS), min(count, COLUMNS)
    blanks = np.full((rows * columns - count, *templates.shape[1:]), 255, np.uint8)
    sheet = np.concatenate([templates, blanks]).reshape(rows, columns, *templates.shape[1:])
    shape = min(max(height / width, 0.25), 2.0)
    inches = [shape * 7.5 * rows / max(columns, 10), shape * 7.5 * 3 / max(fits.shape[1], 10)]
    figure = Figure((9, sum(inches) + 0.9), layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=inches)
    starts = [f"{row * columns} +" for row in range(rows)] if rows > 1 else ["template"]
    plots.image_grid(top, sheet, starts, range(columns))
    plots.image_grid(bottom, fits, ["image", "warped template", "aligned image"])
    return figure


def of_run(run: Record) -> dict[str, Figure]:
    """Returns that figure, and those of the paper's that need no decoded prototype."""
    return {"templates": templates_and_fits(run)} | figures.of_clusters(run)
