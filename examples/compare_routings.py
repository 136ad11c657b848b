"""Trains one small network under each routing, and a convolutional network of the same size.

python -m examples.compare_routings [--data=fashion_mnist.npz] [--epochs=10]

It prints one line of JSON for each run. No training image is rotated.
"""

import json
import math
import time

import keras
import numpy as np
from keras import layers
from scipy import ndimage

from common.layers import ConvCaps, DigitCaps, Length, PrimaryCaps, margin_loss
from examples import command_line

BATCH, SEEDS, DEGREES = 128, 3, (-30, -15, 15, 30)


def network(routing: str) -> keras.Model:
    stem = [keras.Input((28, 28, 1)), layers.Conv2D(32, 5, 2, "same", activation="relu")]
    if routing == "none":  # The same grids and windows, and as many weights to within 1%.
        convolutions = [layers.Conv2D(size, 3, 2, "same", activation="relu") for size in (64, 116)]
        return keras.Sequential([*stem, *convolutions, layers.Flatten(), layers.Dense(10)])
    capsules = [
        PrimaryCaps(8, 8, flatten=False),  # [B, 7, 7, 8, 8]
        ConvCaps(4, 8, strides=2, routing=routing),  # [B, 4, 4, 4, 8]
        DigitCaps(10, 13, routing=routing),
    ]
    return keras.Sequential([*stem, *capsules, Length()])


def main() -> None:
    epochs, (x, y), (x_test, y_test) = command_line.read(__doc__, "fashion_mnist", epochs=10)
    rotated = np.concatenate([ndimage.rotate(x_test, d, (1, 2), False, order=1) for d in DEGREES])
    tests = {"accuracy": (x_test, y_test), "rotated": (rotated, np.tile(y_test, len(DEGREES)))}
    for routing in ("none", "dynamic", "em", "variational", "attention"):
        for seed in range(SEEDS):
            keras.utils.set_random_seed(seed)
            model, ends = network(routing), [time.perf_counter()]
            entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile("adam", entropy if routing == "none" else margin_loss, jit_compile=True)
            for _ in range(epochs):
                model.fit(x, y, BATCH, verbose=0)
                ends.append(time.perf_counter())
            result = {"routing": routing, "seed": seed, "parameters": model.count_params()}
            result["step_ms"] = 1000 * np.diff(ends).min() / math.ceil(len(x) / BATCH)
            for name, (images, labels) in tests.items():
                result[name] = np.mean(model.predict(images, 500, verbose=0).argmax(1) == labels)
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
