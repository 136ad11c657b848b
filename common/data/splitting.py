"""Parts an input into the images to train on and those to score on."""

import dataclasses
import math
import posixpath
import textwrap

import numpy as np

from common.config import Config
from common.data import assembly, damage, embeddings, labels, limits
from common.data.images import Dataset, Images
from common.data.stored import TEST, TRAIN, Input
from common.data.wording import some


def _labelled(images: Images, classes: int, contents: Input) -> Images:
    """Keeps labels that can score: every image has one, and the input has several classes."""
    missing = images.labels == labels.MISSING
    if classes > 1 and 0 < (count := int(np.sum(missing))) < len(images):
        contents.warnings.append(
            f"{count:,} of {len(images):,} images have no label, so none is used: "
            + some(sorted(images.names()[missing]))
        )
    return (
        images if classes > 1 and not np.any(missing) else dataclasses.replace(images, labels=None)
    )


def _warn_of_unused(sources: np.ndarray, contents: Input) -> None:
    places = dict.fromkeys(posixpath.dirname(source) or source for source in sources)
    contents.warnings.append(
        f"Left out {len(sources):,} images outside the train and test splits: {some(list(places))}"
    )


def _scored(
    everything: Images,
    train: Images,
    tests: np.ndarray | None,
    config: Config,
    limited: bool,
    contents: Input,
) -> Images:
    """Returns the images that `tests` marks, or else the training images; of too many, a sample."""
    most = max(1, limits.MOST_SCORED // math.prod(everything.shape)) if limited else None
    if tests is not None:
        test = everything.sample(config.test_size or most, tests)
        if not config.test_size and len(test) < tests.sum():
            contents.notes.append(f"Scores are on a sample of {len(test):,} test images")
    else:
        test = train.take(slice(config.test_size or most))
        share = "the" if len(test) == len(train) else f"{len(test):,} of the"
        contents.notes.append(f"There is no test split: scores are on {share} training images")
    return test


def split(
    contents: Input,
    config: Config,
    limited: bool = True,
    footprint: limits.Footprint | None = None,
    features: embeddings.Features | None = None,
) -> Dataset:
    """Reads the images to train on and those to score on."""
    limits.check_count(sum(part.shape[0] for part in contents.parts if part.shape), config.dataset)
    contents = damage.checked(contents, config)
    used = dataclasses.replace(
        contents, parts=[p for p in contents.parts if p.split in (TRAIN, TEST)]
    )
    layouts = assembly.layouts_of(used, config)
    splits, sources = contents.splits(), contents.sources()
    trained = splits == (TRAIN if TRAIN in splits else TEST)
    vectors = None if features is None else embeddings.read(features, contents, trained, limited)
    if not (kept := np.isin(splits, (TRAIN, TEST))).all():
        _warn_of_unused(sources[~kept], contents)

    pixels, white = assembly.pixels_of(used, config, None, limited, footprint)
    codes, names = labels.encode(used)
    everything = Images(pixels, codes, sources[kept], contents.rows()[kept])
    order = everything.shuffled(trained[kept])[: config.train_size]
    train = everything.take(order)
    config.check_images(len(train))
    if vectors is not None:
        vectors = vectors[np.cumsum(trained[kept])[order] - 1]
    held_out = TRAIN in splits and TEST in splits
    test = _scored(
        everything, train, splits[kept] == TEST if held_out else None, config, limited, contents
    )
    train, test = (_labelled(images, len(names), contents) for images in (train, test))
    if test.labels is not None:
        contents.notes.append(f"{len(names):,} classes: {textwrap.shorten(', '.join(names), 200)}")
    contents.tell()
    shapes = {each.shape for each in layouts}
    given = shapes.pop() if len(shapes) == 1 and not contents.pictures else train.shape
    return Dataset(train, test, names, held_out, vectors, white, given, len(splits))
