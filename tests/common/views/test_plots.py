import io
import warnings

import numpy as np
from PIL import Image

from common.views import plots


def drawn(names):
    figure, (axes,) = plots.panels()
    plots.scatter(axes, np.eye(len(names), 2), np.arange(len(names)), plots.labels(names))
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each box that it draws.
        png = plots.to_png(figure)
    return axes.get_position().width, Image.open(io.BytesIO(png)).width


def test_no_name_is_drawn_as_boxes():
    names = ["猫", "いぬ", "\U000f0000", "cat"]  # No font has the third.
    drawn(names)
    assert plots.labels(names)[2:] == ["#2", "cat"]


def test_long_names_stay_apart_and_leave_the_plot_its_room():
    names = ["a" * 150 + middle + "z" * 150 for middle in "bc"]
    assert len(set(plots.labels(names))) == 2
    share, width = drawn(names)
    assert share > 0.5
    assert width < 1.1 * drawn(["a", "b"])[1]
