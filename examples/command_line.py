"""The flags and the images that the supervised examples share."""

import argparse
from typing import Any

import keras
import numpy as np

Split = tuple[np.ndarray, np.ndarray]


def read(description: str | None, dataset: str, epochs: int) -> tuple[int, Split, Split]:
    """Returns --epochs, and the training and test images [N, 28, 28, 1] with their labels."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", help=f"A file like Keras's mnist.npz. Unset: download {dataset}.")
    parser.add_argument("--epochs", type=int, default=epochs)
    options = parser.parse_args()
    splits: Any
    if options.data:
        stored = np.load(options.data)
        splits = ((stored[f"x_{split}"], stored[f"y_{split}"]) for split in ("train", "test"))
    else:
        splits = getattr(keras.datasets, dataset).load_data()
    train, test = ((images[..., None] / np.float32(255), labels) for images, labels in splits)
    return options.epochs, train, test
