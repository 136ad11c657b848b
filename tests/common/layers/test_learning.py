"""Networks of the layers learn with every default, and without a batch normalisation.

Eight corners of the grid always run. For all of it, set WHOLE_GRID=digits or fashion_mnist.
"""

import functools
import gzip
import itertools
import os

import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits

from common.config import ROUTINGS
from common.layers import DigitCaps, Length, PrimaryCaps, margin_loss
from tests.helpers import SHARED

WHOLE_GRID = os.environ.get("WHOLE_GRID")
if WHOLE_GRID:
    NETWORKS, SCALES, EPOCHS = list(itertools.product(ROUTINGS, (1, 2, 3, 4))), (0.1, 1, 30), 5
else:  # Each routing at the depth at which it is most easily broken.
    NETWORKS = [("dynamic", 4), ("em", 1), ("variational", 1), ("attention", 1)]
    SCALES, EPOCHS = (0.1, 30), 4
TRAIN, TEST, BATCH = 1376, 384, 32
ENOUGH = 0.5  # Chance is 0.1.


@functools.cache
def small_set():
    """Returns images [N, side, side, 1] from 0 to 1, and their classes."""
    if WHOLE_GRID != "fashion_mnist":
        return np.float32(load_digits().images[..., None] / 16), load_digits().target
    folder = SHARED / "fashion_mnist"
    pixels, labels = (
        np.frombuffer(gzip.decompress((folder / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    images = pixels[16:].reshape(-1, 28, 28)[:, :27, :27].reshape(-1, 9, 3, 9, 3, 1)
    return images.mean((2, 4), np.float32) / 255, labels[8:]


def network(routing, depth, seed):
    keras.utils.set_random_seed(seed)
    stack = [
        keras.Input(small_set()[0].shape[1:]),
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        PrimaryCaps(4, 8),
        *(DigitCaps(10, 16, routing=routing) for _ in range(depth)),
        Length(),
    ]
    return keras.Sequential(stack)


def accuracy(model, images, labels):
    """Trains the compiled model with a fresh optimizer, and scores it on the images that follow."""
    for variable in model.optimizer.variables:
        variable.assign(np.zeros(variable.shape))
    model.optimizer.learning_rate = 1e-3
    model.fit(images[:TRAIN], labels[:TRAIN], BATCH, EPOCHS, verbose=0)
    lengths = model(images[TRAIN : TRAIN + TEST])
    return np.mean(np.argmax(lengths, axis=1) == labels[TRAIN : TRAIN + TEST])


@pytest.mark.slow
@pytest.mark.parametrize(("routing", "depth"), NETWORKS)
def test_a_network_learns_at_every_scale_of_its_inputs(routing, depth):
    (images, labels), model, found = small_set(), network(routing, depth, seed=0), {}
    model.compile("adam", margin_loss, jit_compile=False)
    for seed, scale in enumerate(SCALES):  # Tracing is slow, so the weights are reset instead.
        model.set_weights(network(routing, depth, seed).get_weights())
        found[scale] = round(float(accuracy(model, scale * images, labels)), 2)
    print(routing, depth, found)
    assert min(found.values()) > ENOUGH, found


@pytest.mark.parametrize("routing", ROUTINGS)
def test_four_layers_start_neither_silent_nor_saturated(routing):
    model = network(routing, 4, seed=0)
    for scale in (0.1, 30):
        assert 1e-5 < np.mean(model(scale * small_set()[0][:16])) < 0.8
