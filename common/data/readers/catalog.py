"""Data sets by name, from TensorFlow Datasets."""

import difflib
import errno
import functools
import gzip
import logging
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import requests
import tensorflow_datasets as tfds
from tensorflow_datasets.core import hashing
from tensorflow_datasets.core.download import download_manager, extractor

from common import backend
from common.data import stored
from common.data.readers import idx
from common.data.stored import TEST, TRAIN, Input, Stored
from common.errors import ConfigError, UserError

log = logging.getLogger(__name__)

PROBE_SECONDS = 8
UNPACKING = (extractor.ExtractError, extractor.UnsafeArchiveError, tarfile.TarError, EOFError)
UNPACKING += (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)  # type: ignore[assignment]
LOCAL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)  # Not the network's.
TEST_SPLITS = ("test", "validation")
FILE_NAMES = ("image/filename", "image/file_name", "filename", "file_name")


def _line(error: Exception) -> str:
    return " ".join(str(error).split())[:600] or type(error).__name__


def _again(builder: Any, error: Exception) -> str:
    return f"Delete {Path(builder.data_dir_root, 'downloads')} and try again ({_line(error)})"


def _builder(name: str, data_dir: Path | None) -> Any:
    """Returns the TFDS builder. `name` may carry a config and a version: emnist/letters:3.1.0."""
    known, base = tfds.list_builders(with_community_datasets=False), re.split("[/:]", name)[0]
    if base not in known:
        close = difflib.get_close_matches(base, [*known, "digits"], n=1, cutoff=0.8)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ConfigError("dataset", f"is no file, folder or TFDS name: {name}{hint}")
    try:
        return tfds.builder(name, data_dir=data_dir)
    except (ValueError, AssertionError, ImportError, tfds.core.DatasetNotFoundError) as error:
        raise ConfigError("dataset", f"{name}: {_line(error)}") from error


def _feature(builder: Any, kind: type) -> str | None:
    """Returns the feature of this kind, or of several the one for supervised training."""
    features = builder.info.features
    names = [name for name in getattr(features, "keys", list)() if isinstance(features[name], kind)]
    usual = ("image", "label", *(builder.info.supervised_keys or ()))
    return next((name for name in (*usual, *names) if name in names), None)


def _download(builder: Any, data_dir: Path | None) -> None:
    """Downloads the set. It first checks the network, because TFDS would retry for minutes."""
    try:
        for url in list(builder.url_infos or ())[:1]:
            with requests.get(url, stream=True, timeout=PROBE_SECONDS) as response:
                response.raise_for_status()
        log.info("Downloading %s to %s", builder.name, builder.data_dir)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    except download_manager.NonMatchingChecksumError as error:
        raise UserError(
            f"cannot prepare {builder.name}: a file has the wrong checksum, so the download was "
            f"damaged or the publisher has changed it. {_again(builder, error)}"
        ) from error
    except UNPACKING as error:
        raise UserError(
            f"cannot prepare {builder.name}: a downloaded file cannot be unpacked. "
            + _again(builder, error)
        ) from error
    except (OSError, tfds.download.DownloadError) as error:
        if getattr(error, "errno", None) in LOCAL:
            raise UserError(
                f"cannot prepare {builder.name} in {builder.data_dir}: {error}"
            ) from error
        folder = (data_dir or Path("DIR")) / builder.name
        what = f"the folder that TFDS prepared for it on another machine in {folder.parent}"
        if builder.name.endswith("mnist"):
            what = f"{', '.join(f'{file}.gz' for file in idx.FILES)} in {folder}"
        raise UserError(
            f"cannot download {builder.name} ({type(error).__name__}). Put {what} and "
            f"pass --data_dir={folder.parent} (to make: DATA_DIR=), or use --dataset=digits"
        ) from error
    except Exception as error:  # It may need a manual download or a library, or fail to parse.
        raise UserError(f"cannot prepare {builder.name}: {_line(error)}") from error


def _values(
    builder: Any, split: str, feature: str, batch_size: int, key: str | None = None
) -> Iterator[np.ndarray]:
    """Reads one feature, or tfds_id, in an order that is the same for every feature."""
    only = tfds.decode.PartialDecoding({feature: True})
    try:
        reading = tfds.ReadConfig(add_tfds_id=bool(key))
        examples = builder.as_dataset(split, decoders=only, read_config=reading)
        examples = examples.map(lambda example: example[key or feature])
        yield from examples.batch(batch_size).as_numpy_iterator()
    except (backend.current().FileError, OSError) as error:
        raise UserError(
            f"{builder.data_dir} is damaged: delete that folder, and it is prepared again"
        ) from error


def _column(builder: Any, split: str, feature: str, key: str | None = None) -> np.ndarray:
    return np.concatenate(list(_values(builder, split, feature, 4096, key)))


def _published_rows(builder: Any, split: str, feature: str) -> np.ndarray:
    """Returns each image's row in the publisher's files, for a set whose examples are keyed by row.

    TFDS stores examples in the order of their keys' hashes, and interleaves its shards.
    """
    ids = (each.rpartition(b"__") for each in _column(builder, split, feature, "tfds_id"))
    places = [(shard, int(index)) for shard, _, index in ids]
    keys, rows = list(range(len(places))), np.empty(len(places), int)
    if not builder.info.disable_shuffling:
        keys.sort(key=hashing.Hasher(split).hash_key)
    rows[sorted(range(len(places)), key=places.__getitem__)] = keys
    return rows


def _find_split(builder: Any, name: str, split: str, image: str, label: str | None) -> Stored:
    first = next(_values(builder, name, image, 1))
    shape = (builder.info.splits[name].num_examples, *first.shape[1:])
    batch_size = 1 if None in builder.info.features[image].shape else stored.block_rows(shape)
    labels = sources = None
    if label:  # A split whose labels are withheld has −1 for each.
        codes = _column(builder, name, label)
        labels = np.where(codes < 0, np.nan, codes)
    if file_name := next((each for each in FILE_NAMES if each in builder.info.features), None):
        sources = [f"{name}/{os.fsdecode(each)}" for each in _column(builder, name, file_name)]
        rows = np.argsort(sources, kind="stable").argsort()
    else:
        rows = _published_rows(builder, name, label or image)
    blocks = functools.partial(_values, builder, name, image, batch_size)
    origin = f"{builder.name}/{name}"
    return Stored(origin, shape, first.dtype, blocks, split, labels, sources, rows=rows)


def find(name: str, data_dir: Path | None) -> Input:
    """Returns the training split and any test split, which are downloaded on first use."""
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
    contents = Input(parts, class_names=builder.info.features[label].names if label else ())
    if tests and tests != [TEST]:
        contents.notes.append("The validation split serves as the test split")
    sizes = {each: builder.info.splits[each].num_examples for each in known if each not in splits}
    for each, size in sizes.items():
        contents.warnings.append(f"Left out the {size:,} images of {name}'s split {each}")
    return contents
