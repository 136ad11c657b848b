"""Every layer and loss with the shapes of its inputs. It imports under any back end of Keras."""

import keras
import numpy as np

from bcaps import losses as bcaps_losses
from bcaps.config import BCapsConfig
from bcaps.sampling import Sampler
from bcaps.statistics import BatchNorm
from common.layers import (
    CapsuleLengths,
    ConvCaps,
    Convolution,
    DigitCaps,
    Length,
    Mask,
    PrimaryCaps,
    dynamic_routing,
    exponential_squash,
    margin_loss,
    squash,
)
from common.layers.fast import layers as fast_layers
from common.layers.fast import slices, spectra, tiles
from cvl import fast, losses

LAYERS = {
    "squash": (lambda: keras.layers.Activation(squash), (4, 3, 5)),
    "exponential_squash": (lambda: keras.layers.Activation(exponential_squash), (4, 3, 5)),
    "Convolution": (lambda: Convolution(3, 3, 2, "same"), (4, 5, 6, 2)),
    "PrimaryCaps": (lambda: PrimaryCaps(2, 4, activation="linear"), (4, 5, 6, 2)),
    "PrimaryCaps of a signal": (lambda: PrimaryCaps(2, 4, activation=None), (4, 7, 2)),
    "PrimaryCaps of a volume": (lambda: PrimaryCaps(2, 4, activation=None), (2, 3, 4, 3, 2)),
    "DigitCaps": (lambda: DigitCaps(3, 4, use_bias=True), (4, 6, 5)),
    "DigitCaps of one child": (lambda: DigitCaps(3, 4), (4, 1, 5)),
    "DigitCaps, plain": (lambda: DigitCaps(3, 4, routing=dynamic_routing), (4, 6, 5)),
    "PrimaryCaps on a grid": (
        lambda: PrimaryCaps(2, 4, activation=None, flatten=False),
        (4, 5, 6, 2),
    ),
    "ConvCaps": (lambda: ConvCaps(3, 4, 2, 2, kernel_initializer="glorot_normal"), (2, 3, 4, 2, 5)),
    "ConvCaps, attention": (lambda: ConvCaps(3, 4, 2, routing="attention"), (2, 3, 4, 2, 5)),
    "DigitCaps, EM": (lambda: DigitCaps(3, 4, 2, routing="em"), (4, 6, 5)),
    "DigitCaps, variational": (lambda: DigitCaps(3, 4, 2, routing="variational"), (4, 6, 5)),
    "Length": (Length, (4, 3, 5)),
    "Mask": (Mask, (4, 3, 5)),
    "CapsuleLengths": (lambda: CapsuleLengths(3, 4), (4, 6, 5)),
    "BatchNorm": (lambda: BatchNorm(1, 0.9, True), (4, 3, 5)),
    "Sampler": (
        lambda: Sampler(BCapsConfig(sampling="batch_statistics").resolved()),
        *[(4, 2)] * 3,
    ),
}
# Those that `common.layers` offers to any Keras program.
PUBLIC = [name for name in LAYERS if name not in ("BatchNorm", "Sampler")]
LOSSES = {
    "CVL Eq. 8": (fast.squared_errors, (4, 3, 6), (4, 2, 6)),
    "Sabour Eq. 4": (lambda x, y: margin_loss(y, x), (4, 3), (4, 3)),
    "CVL Eq. 10": (losses.reconstruction_loss, (4, 2), (2,)),
    "CVL Eq. 11": (losses.activation_loss, (4, 3), (4, 3)),
    "CVL Eq. 12": (losses.target_distribution, (4, 2, 3), (2,)),
    "CVL Eq. 14": (lambda q, p: losses.clustering_loss(p, q, "mean"), (4, 3), (4, 3)),
    "CVL Eq. 15": (lambda x, y: losses.soft_assignments(x - 0.5, y, 1e-7), (4, 3, 5), (3, 5)),
    "CVL Eq. 16": (losses.sharpened, (4, 3)),
    "CVL Eq. 17": (lambda x, y: losses.batch_prototypes(x, y, 1e-7), (4, 3, 5), (4, 3)),
    "CVL Eq. 20": (lambda x: losses.similarity_loss(x - 0.5, "sum", 1e-7), (3, 5)),
    "B-Caps Eq. 3": (bcaps_losses.kl_loss, (4, 2), (4, 2)),
    "B-Caps Eq. 5": (lambda x, y: bcaps_losses.reconstruction_loss(x, y, "sum"), (4, 6), (4, 6)),
}


def every_routing():
    """Returns a small classifier of images [4, 4, 1] that has each layer and each routing."""
    keras.utils.set_random_seed(0)
    layers = [
        Convolution(2, 3, padding="same"),
        PrimaryCaps(2, 4, flatten=False),
        ConvCaps(2, 4, 2, routings=2),
        ConvCaps(2, 4, 2, 2, routings=2, routing="em"),
        DigitCaps(3, 4, 2, routing="variational"),
        DigitCaps(3, 4, routing="attention", use_bias=True),
        DigitCaps(3, 4, routing=dynamic_routing),
        CapsuleLengths(3, 4),
    ]
    return keras.Sequential([keras.Input((4, 4, 1)), *layers])


def shrink_caches(change=setattr):
    """Gives tiny layers the forms of large ones: two lanes of slices, tiles, and spectra."""
    change(slices.xla, "threads", lambda: 2)
    for name, value in {"SLICE_BYTES": 0, "STEP": 2, "FEW": 2, "MOST_TILED": 5}.items():
        change(slices, name, value)
    change(tiles, "WHOLE_BYTES", 0)
    change(tiles, "TILE_BYTES", 0)
    change(spectra, "GAIN", 0)
    change(fast_layers, "MANY_VOTES", 0)


def large_forms():
    """Returns a network for images [6, 6, 1] that meets each of those forms in a batch of 3."""
    keras.utils.set_random_seed(0)
    layers = [
        PrimaryCaps(3, 4, flatten=False),
        ConvCaps(2, 4, 2, routings=2),
        DigitCaps(3, 4, 2, routing="em"),
    ]
    return keras.Sequential([keras.Input((6, 6, 1)), *layers])


def inputs_for(shapes):
    random = np.random.default_rng(0)
    return [random.uniform(0.1, 1, shape).astype(np.float32) for shape in shapes]


def cotangent(shape):
    return np.random.default_rng(1).standard_normal(tuple(shape), np.float32)
