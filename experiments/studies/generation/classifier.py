"""The fixed classifier in whose features images are compared. It alone reads labels."""

import itertools
import math
from pathlib import Path

import keras
import numpy as np
from keras import layers

from common import files
from common.data.images import Images, to_unit
from common.runs import model_file
from common.training.steps import Batched

EPOCHS, LEAST_STEPS, BATCH, FEATURES = 3, 300, 128, 128


def fit(train: Images, path: Path) -> None:
    """Trains it from a fixed seed, which also seeds Python and NumPy, and stores it."""
    assert train.labels is not None
    keras.utils.set_random_seed(0)
    network = keras.Sequential(
        [
            keras.Input(train.shape),
            layers.Conv2D(16, 5, 2, "same", activation="relu"),
            layers.Conv2D(32, 3, 2, "same", activation="relu"),
            layers.Flatten(),
            layers.Dense(FEATURES, "relu"),
            layers.Dense(int(train.labels.max()) + 1, "softmax"),
        ]
    )
    network.compile("adam", "sparse_categorical_crossentropy")
    random, count = np.random.default_rng(0), math.ceil(len(train) / BATCH)
    orders = (np.array_split(random.permutation(len(train)), count) for _ in itertools.count())
    batches = ((to_unit(train.pixels[r]), train.labels[r]) for order in orders for r in order)
    steps = max(EPOCHS * count, LEAST_STEPS)
    network.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)
    model_file.write(keras.Model(network.inputs[0], [x.output for x in network.layers[-2:]]), path)


def read(path: Path) -> Batched:
    """Returns a model from images to their features [N, FEATURES] and class probabilities."""
    with files.reading(path):
        return Batched(keras.saving.load_model(path.resolve(), compile=False), BATCH)
