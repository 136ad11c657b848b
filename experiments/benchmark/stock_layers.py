"""Times our convolution and our batch normalisation beside those of Keras."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from bcaps.statistics import BatchNorm
from common.layers import Convolution
from experiments.benchmark import sides
from experiments.benchmark.output import Row
from experiments.benchmark.routings import against
from experiments.benchmark.timing import Builders, keras_ways

# The image, and the filters, kernel size, strides and padding.
CONVOLUTIONS = (
    ((14, 14, 32), (32, 3, 2, "same")),
    ((64, 64, 3), (32, 3, 2, "same")),
    ((20, 20, 256), (256, 9, 2, "valid")),
)


def _layer(kind: type, settings: tuple, shape: tuple, xla: bool) -> Callable:
    return sides.both_ways(kind(*settings), (sides.BATCH, *shape), xla)


def rows(options: Any) -> list[Row]:
    """Times `Conv2D` only in a plain graph, since XLA can take half a minute for a large one."""
    result = []
    for shape, settings in CONVOLUTIONS:
        ours: Builders = {"XLA": partial(_layer, Convolution, settings, shape, True)}
        theirs: Builders = {"graph": partial(_layer, keras.layers.Conv2D, settings, shape, False)}
        title = "Convolution {0}×{1}×{2} → {3}, {4}×{4} with stride {5}".format(*shape, *settings)
        result += against(title, ours, {"Conv2D": theirs}, options.rounds)
    ours = keras_ways(partial(_layer, BatchNorm, (1, 0.99, True), (8, 64)))
    theirs = keras_ways(partial(_layer, keras.layers.BatchNormalization, (1,), (8, 64)))
    title = "B-Caps' BatchNorm, 8 capsules of 64"
    return result + against(title, ours, {"BatchNormalization": theirs}, options.rounds)
