"""Reads what Keras's own `fit`, `evaluate` and `predict` are given, outside their steps."""

import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from common.backend.xla import Tensor
from common.errors import UserError

WHITE = {"uint8": 255, "uint16": 65535}  # The types that have a value of white.
FAR_TOO_BRIGHT = 8  # Noise does not take a pixel from 0 to 1 this far.


def as_unit(x: Tensor) -> Tensor:
    """Converts pixels to float32. Those of 8 or 16 bits are divided by their white."""
    white = WHITE.get(keras.backend.standardize_dtype(x.dtype))
    return ops.cast(x, "float32") / white if white else ops.cast(x, "float32")


def check_scale(pixels: np.ndarray | None) -> None:
    """Refuses pixels whose type has no white, and which plainly do not run from 0 to 1."""
    if pixels is None or pixels.dtype.name in WHITE or not pixels.size:
        return
    if (brightest := pixels.max()) > FAR_TOO_BRIGHT:
        raise UserError(
            f"the model takes pixels from 0 to 1, and these reach {float(brightest):g}: divide "
            "them by the value of white, or give them as uint8"
        )


def is_dataset(x: Any) -> bool:
    """Tells whether x yields batches, and can be read more than once."""
    return isinstance(x, keras.utils.PyDataset) or hasattr(x, "element_spec")  # A tf.data.Dataset.


def images_of(batch: Any) -> Any:
    return keras.utils.unpack_x_y_sample_weight(batch)[0]


def sample_of(x: Any, size: int, most_batches: int = 16) -> np.ndarray | None:
    """Returns some of the images that Keras is given. A plain generator would lose them."""
    if is_dataset(x):
        batches = map(images_of, itertools.islice(x, most_batches))
        return sample_of(np.concatenate([sample_of(batch, size) for batch in batches]), size)
    if isinstance(x, dict):
        return sample_of(x["sources"][:, 0], size)
    if not hasattr(x, "shape"):
        return None
    return np.asarray(x[:: max(1, len(x) // size)][:size])  # A set may be sorted by class.


def shuffled_batches(images: Any, size: int) -> Iterator[np.ndarray]:
    """Yields all of an array's images in a fixed random order, in batches of one size."""
    order, size = np.random.default_rng(0).permutation(len(images)), min(size, len(images))
    images = np.asarray(images)
    return (images[rows] for rows in np.resize(order, (-(-len(order) // size), size)))
