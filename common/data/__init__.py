"""Loads images: to train on, as a config names them, or for a trained model.

A reader finds `Stored` parts from headers, `assembly` reads them into one array, and this module
gives each image its label, its name and its split.
"""

import dataclasses
import logging
import math
import textwrap
from collections.abc import Callable

import numpy as np

from common.config import Config
from common.data import assembly, embeddings, labels, limits, readers
from common.data.images import Dataset, Images
from common.data.limits import Footprint
from common.data.stored import TEST, TRAIN, Found

log = logging.getLogger(__name__)


def key(config: Config) -> tuple:
    """Equal for two configs that load the same images."""
    names = sorted(Config.names() - {"seed"})
    return config.features_file, *(getattr(config, name) for name in names)


def may_change(config: Config) -> bool:
    """Whether the config reads a user's own files, and not just a public data set."""
    return bool(readers.path_of(config.dataset) or config.features_file)


def _sources(found: Found) -> np.ndarray:
    """Each image's name: its path or its row, which follows its split if there are several."""
    several, names = len(found.parts) > 1, list[str]()
    for part in found.parts:
        prefix = f"{part.split}/" if several else ""
        names += part.sources or (f"{prefix}{row}" for row in range(part.shape[0]))
    return np.array(names, object)


def _splits(found: Found) -> np.ndarray:
    return np.repeat([part.split for part in found.parts], [part.shape[0] for part in found.parts])


def _tell(found: Found) -> None:
    """Notes wait until the input is accepted, so that a refusal is the only message."""
    for note in dict.fromkeys(found.notes):
        log.info("%s", note)
    for warning in dict.fromkeys(found.warnings):
        log.warning("%s", warning)


def _labelled(images: Images, classes: int, found: Found) -> Images:
    """Keeps labels that can score: every image has one, and the input has several classes."""
    missing = int(np.sum(images.labels == labels.MISSING))
    if classes > 1 and 0 < missing < len(images):
        found.notes.append(f"{missing:,} of {len(images):,} images have no label, so none is used")
    return images if classes > 1 and not missing else dataclasses.replace(images, labels=None)


def _trained(splits: np.ndarray) -> np.ndarray:
    """Marks the images to train on: the training split, or without one the test split."""
    return splits == (TRAIN if TRAIN in splits else TEST)


def split(
    found: Found, config: Config, limited: bool = True, footprint: Footprint | None = None
) -> Dataset:
    """Reads the images to train on and those to score on."""
    limits.check_count(sum(part.shape[0] for part in found.parts), config.dataset)
    vectors = None
    if config.features_file and any(part.split in (TRAIN, TEST) for part in found.parts):
        vectors = embeddings.read(config.features_file, _trained(_splits(found)), limited)
    if unused := sum(part.shape[0] for part in found.parts if part.split not in (TRAIN, TEST)):
        found.notes.append(f"Passed over {unused:,} images outside the train and test splits")
        found = dataclasses.replace(
            found, parts=[p for p in found.parts if p.split in (TRAIN, TEST)]
        )
    pixels = assembly.pixels_of(found, config, None, limited, footprint)
    codes, names = labels.encode(found)
    everything, splits = Images(pixels, codes, _sources(found)), _splits(found)

    held_out = TRAIN in splits and TEST in splits
    most = max(1, limits.MOST_SCORED // math.prod(everything.shape)) if limited else None
    rows = everything.shuffled(trained := _trained(splits))[: config.train_size]
    train = everything.take(rows)
    config.check_images(len(train))
    if vectors is not None:
        vectors = vectors[np.cumsum(trained)[rows] - 1]
    if held_out:
        test = everything.sample(config.test_size or most, splits == TEST)
        if not config.test_size and len(test) < np.sum(splits == TEST):
            found.notes.append(f"Scores are on a sample of {len(test):,} test images")
    else:
        test = train.take(slice(config.test_size or most))
        share = "the" if len(test) == len(train) else f"{len(test):,} of the"
        found.notes.append(f"There is no test split: scores are on {share} training images")
    train, test = (_labelled(images, len(names), found) for images in (train, test))
    if test.labels is not None:
        listed = ", ".join(names)
        found.notes.append(f"{len(names):,} classes: {textwrap.shorten(listed, 200)}")
    _tell(found)
    return Dataset(train, test, names, held_out, vectors)


def load(
    config: Config,
    data_dir: str | None = None,
    limited: bool = True,
    footprint: Footprint | None = None,
) -> Dataset:
    """Reads `config.dataset`: a path, the IDX files in `data_dir`/NAME, or else a TFDS name."""
    return split(readers.find(config, data_dir), config, limited, footprint)


def for_model(
    find: Callable[[Config, tuple[int, ...]], Found],
    config: Config,
    trained: Config,
    shape: tuple[int, ...],
    limited: bool = True,
) -> Images:
    """Reads every image, in the input's order, at the size and channels of a trained model.

    Where `config` is silent, they are read as the model's own training images were.
    """
    shapes = [each for each in (trained.image_shape, shape) if each and not config.image_shape]
    found = find(config, tuple(map(math.prod, shapes)))
    rows = {part.shape[1:] for part in found.parts}
    flat = next((each for each in shapes if rows == {(math.prod(each),)}), config.image_shape)
    only_bytes = all(part.dtype == np.uint8 for part in found.parts)
    white = None if only_bytes and (trained.pixel_max or 0) > 255 else trained.pixel_max
    config = dataclasses.replace(config, image_shape=flat, pixel_max=config.pixel_max or white)
    pixels = assembly.pixels_of(found, config, shape, limited)
    _tell(found)
    return Images(pixels, sources=_sources(found))
