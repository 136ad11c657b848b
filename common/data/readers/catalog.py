"""Data sets by name, from TensorFlow Datasets."""

import difflib
import functools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import requests
import tensorflow_datasets as tfds

from common import devices
from common.data import stored
from common.data.readers import idx
from common.data.stored import TEST, TRAIN, Found, Stored
from common.errors import ConfigError, UserError

log = logging.getLogger(__name__)

PROBE_SECONDS = 8
TEST_SPLITS = ("test", "validation")


def _builder(name: str, data_dir: Path | None) -> Any:
    """`name` may carry a config and a version: emnist/letters:3.1.0."""
    known, base = tfds.list_builders(with_community_datasets=False), re.split("[/:]", name)[0]
    if base not in known:
        close = difflib.get_close_matches(base, [*known, "digits"], n=1, cutoff=0.8)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ConfigError("dataset", f"is no file, folder or TFDS name: {name}{hint}")
    try:
        return tfds.builder(name, data_dir=data_dir)
    except (ValueError, AssertionError, ImportError, tfds.core.DatasetNotFoundError) as error:
        raise ConfigError("dataset", f"{name}: {' '.join(str(error).split())[:300]}") from error


def _feature(builder: Any, kind: type) -> str | None:
    """The feature of this kind, or of several the one that supervised training would take."""
    features = builder.info.features
    names = [name for name in getattr(features, "keys", list)() if isinstance(features[name], kind)]
    usual = ("image", "label", *(builder.info.supervised_keys or ()))
    return next((name for name in (*usual, *names) if name in names), None)


def _download(builder: Any, data_dir: Path | None) -> None:
    """Offline, TFDS retries for minutes. One short request finds that out first."""
    try:
        for url in list(builder.url_infos or ())[:1]:
            with requests.get(url, stream=True, timeout=PROBE_SECONDS) as response:
                response.raise_for_status()
        log.info("Downloading %s to %s", builder.name, builder.data_dir)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    except (OSError, tfds.download.DownloadError) as error:
        folder = (data_dir or Path("DIR")) / builder.name
        what = f"the folder that TFDS prepared for it on another machine in {folder.parent}"
        if builder.name.endswith("mnist"):
            what = f"{', '.join(f'{file}.gz' for file in idx.FILES)} in {folder}"
        raise UserError(
            f"cannot download {builder.name} ({type(error).__name__}). Put {what} and "
            f"pass --data_dir={folder.parent} (to make: DATA_DIR=), or use --dataset=digits"
        ) from error
    except (AssertionError, ImportError) as error:  # It needs a manual download, or a library.
        raise UserError(f"cannot prepare {builder.name}: {' '.join(str(error).split())}") from error


def _values(builder: Any, split: str, feature: str, batch_size: int) -> Iterator[np.ndarray]:
    """One feature alone, in an order that is the same for every feature."""
    only = tfds.decode.PartialDecoding({feature: True})
    try:
        examples = builder.as_dataset(split, decoders=only).batch(batch_size)
        yield from (batch[feature] for batch in examples.as_numpy_iterator())
    except (devices.tensorflow().errors.OpError, OSError) as error:
        raise UserError(
            f"{builder.data_dir} is damaged: delete that folder, and it is prepared again"
        ) from error


def _find_split(builder: Any, name: str, split: str, image: str, label: str | None) -> Stored:
    first = next(_values(builder, name, image, 1))
    shape = (builder.info.splits[name].num_examples, *first.shape[1:])
    batch_size = 1 if None in builder.info.features[image].shape else stored.block_rows(shape)
    labels = None
    if label:  # A split whose labels are withheld has −1 for each.
        codes = np.concatenate(list(_values(builder, name, label, 4096)))
        labels = np.where(codes < 0, np.nan, codes)
    blocks = functools.partial(_values, builder, name, image, batch_size)
    return Stored(f"{builder.name}/{name}", shape, first.dtype, blocks, split, labels)


def find(name: str, data_dir: Path | None) -> Found:
    """The training split and any test split, which are downloaded on first use."""
    devices.tensorflow()
    builder = _builder(name, data_dir)
    image, label = (_feature(builder, k) for k in (tfds.features.Image, tfds.features.ClassLabel))
    if not image:
        raise ConfigError("dataset", f"must have images, and {name} has none")
    if not builder.is_prepared():
        _download(builder, data_dir)
    known = list(builder.info.splits)
    train = TRAIN if TRAIN in known else known[0]
    tests = [split for split in TEST_SPLITS if split in known and split != train][:1]
    splits = {train: TRAIN, **dict.fromkeys(tests, TEST)}
    parts = [_find_split(builder, each, split, image, label) for each, split in splits.items()]
    return Found(parts, class_names=builder.info.features[label].names if label else ())
