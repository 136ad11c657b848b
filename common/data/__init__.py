"""Loads images: to train on, or for a trained model.

A reader finds `Stored` parts from headers, `assembly` reads them into one array, and `splitting`
gives each image its label and its split.
"""

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from common.config import Config
from common.data import assembly, damage, readers
from common.data.embeddings import Features
from common.data.images import Dataset, Images
from common.data.limits import Footprint
from common.data.readers import memory
from common.data.splitting import split
from common.data.stored import Input
from common.errors import UserError

__all__ = ["find", "for_model", "key", "load", "split"]


def key(config: Config) -> tuple:
    """Returns a value that is equal for two configs that load the same images."""
    return tuple(getattr(config, name) for name in sorted(vars(Config()).keys() - {"seed"}))


def find(
    source: Any, config: Config, row_sizes: tuple[int, ...] = (), data_dir: str | None = None
) -> Input:
    """Returns the images of a path or a name, an array, or a list of images or of pictures' paths.

    `row_sizes` are lengths of a flat row that a trained model takes, square or not.
    """
    if not isinstance(source, str | os.PathLike):
        return memory.find(source, config.dataset)
    return readers.find(dataclasses.replace(config, dataset=os.fspath(source)), data_dir, row_sizes)


def load(
    config: Config,
    data_dir: str | None = None,
    limited: bool = True,
    footprint: Footprint | None = None,
    features: Features | None = None,
) -> Dataset:
    """Reads `config.dataset`: a path, the IDX files in `data_dir`/NAME, or else a TFDS name."""
    config = config.resolved()
    return split(readers.find(config, data_dir), config, limited, footprint, features)


def _flat_shape(
    contents: Input, shapes: list[tuple[int, ...]], strict: bool, estimator: str
) -> tuple[int, ...] | None:
    """Returns which of the shapes that a model knows is that of the flat rows, if there are any."""
    sizes = {math.prod(shape): shape for shape in reversed(shapes)}
    rows = [part.shape[1] for part in contents.parts if len(part.shape) == 2]
    for size in rows:
        if strict and size not in sizes:
            raise UserError(
                f"X has {size} features, but {estimator} is expecting {math.prod(shapes[0])} "
                "features as input. To resize other images, give them their axes or an image_shape"
            )
    return sizes.get(rows[0]) if rows else None


def for_model(
    find: Callable[[Config, tuple[int, ...]], Input],
    config: Config,
    trained: Config,
    shape: tuple[int, ...],
    limited: bool = True,
    white: float | None = None,
    input_shape: tuple[int, ...] | None = None,
    estimator: str = "the model",
) -> Images:
    """Reads every image, in the input's order, at the size and channels of a trained model.

    Where `config` is silent, they are read as the model's own training images were. `white` and
    `input_shape` are those of its `Dataset`, and `estimator` names it in a message.
    """
    config = dataclasses.replace(
        config,
        skip_bad_files=config.skip_bad_files or trained.skip_bad_files,
        reader_omits=trained.reader_omits,
    )
    shapes = [each for each in (trained.image_shape, input_shape or shape) if each]
    contents = damage.checked(
        find(config, () if config.image_shape else tuple(map(math.prod, shapes))), config
    )
    known = bool(input_shape or trained.image_shape or not trained.image_size)
    flat = config.image_shape or _flat_shape(contents, shapes, known, estimator)
    only_bytes = all(part.dtype == np.uint8 for part in contents.parts)
    given = None if only_bytes and (trained.pixel_max or 0) > 255 else trained.pixel_max
    config = dataclasses.replace(config, image_shape=flat, pixel_max=config.pixel_max or given)
    pixels, _ = assembly.pixels_of(contents, config, shape, limited, white=white)
    contents.tell()
    images = Images(pixels, sources=contents.sources(), rows=(rows := contents.rows()))
    return images if (np.diff(rows) > 0).all() else images.take(rows.argsort())
