"""Reads the input as vectors: pictures through the backbone, and numbers as they are."""

import dataclasses
import functools
import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from common import data
from common.data import assembly, labels, vectors, viewing
from common.data.readers import folders, memory, pictures
from common.data.stored import Input
from common.errors import ConfigError, UserError
from common.graph import neighbours
from common.graph.duplicates import Duplicates
from grouping.config import GroupingConfig
from grouping.duplicates import search, traits
from grouping.duplicates.search import Pictures
from grouping.inputs import label_files
from grouping.pictures import backbone
from grouping.pictures.backbone import Backbone
from grouping.pictures.cache import CHUNK, EmbeddingCache, Mapper

log = logging.getLogger(__name__)


def _key(row: np.ndarray) -> str:
    exact = np.float64(row) + 0.0  # Adding 0 makes −0 positive.
    return hashlib.sha256(exact.tobytes()).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Source:
    """The N pictures or rows of an input."""

    vectors: np.ndarray  # [N, F]
    names: list[str]
    labels: list[str] | None = None  # They only score. An empty text is a missing label.
    columns: list[str] | None = None  # The titles of a table's features.
    roles: Sequence[str] = ()  # Sentences on what each column of a table was used for.
    pictures: Pictures | None = None
    paths: list[str] | None = None  # Only picture files have them.
    unread: Sequence[tuple[str, str]] = ()  # The path of each unreadable file, and the reason.
    is_embedding: bool = False  # The features are a column of lists, so they share one unit.
    has_ids: bool = False  # A table gave the names of its rows, which are not just their places.

    @functools.cached_property
    def keys(self) -> Sequence[str]:
        """Returns a hash of the content of each picture or row."""
        return self.pictures.keys if self.pictures else list(map(_key, self.vectors))

    @functools.cached_property
    def rounded_keys(self) -> Sequence[str]:
        """Returns `keys` of the rows in float32, which saving a table as text does not change."""
        if self.pictures or self.vectors.dtype == np.float32:
            return self.keys
        with np.errstate(over="ignore"):
            return [_key(row.astype(np.float32)) for row in self.vectors]

    @property
    def remembered_keys(self) -> Sequence[str]:
        """Returns the `rounded_keys`, unless float32 is too coarse to tell the rows apart."""
        is_fine = len(set(self.rounded_keys)) == len(set(self.keys))
        return self.rounded_keys if is_fine else self.keys

    def with_labels(self, path: Path) -> "Source":
        return dataclasses.replace(self, labels=label_files.labels_for(self.names, path))

    def duplicates(self, comparisons: dict[str, str]) -> Duplicates:
        """Finds equal rows, or pictures that are copies. `comparisons` caches the work."""
        if self.pictures:
            return search.find(self.pictures, self.vectors, comparisons)
        if neighbours.may_be_equal_by_chance(self.vectors):
            return Duplicates.none(len(self.vectors))
        return Duplicates.of_equal_rows(self.vectors)


def path_of(source: Any) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    if not (path := Path(source).expanduser()).exists():
        raise UserError(f"{source} does not exist")
    return path


def holds_pictures(path: Path) -> bool:
    """Tells whether a path holds pictures. Otherwise it holds vectors, or it is refused."""
    if path.is_dir() or pictures.is_picture(path):
        return True
    if path.suffix.lower() not in vectors.SUFFIXES:
        kinds = ", ".join(sorted(vectors.SUFFIXES))
        raise UserError(f"cannot read {path}: give a folder of pictures, or one of {kinds}")
    return False


def _of_files(located: Input, network: Backbone, cache: EmbeddingCache, mapper: Mapper) -> Source:
    paths = [str(Path(part.origin).absolute()) for part in located.parts]
    embedded = cache.embeddings(paths, network, mapper)
    unread = sorted([*((str(Path(p).absolute()), why) for p, why in located.bad), *embedded.unread])
    if unread and (located.listed or not len(embedded.rows)):  # A list expects a row for each.
        raise UserError(
            "cannot read {}: {}".format(*unread[0]) + f" (files unread: {len(unread):,})"
        )
    located.tell()
    for path, reason in unread:
        log.warning("Skipped %s: %s", path, reason)
    located = dataclasses.replace(located, parts=[located.parts[row] for row in embedded.rows])
    codes, classes = labels.encode(located)
    written = [classes[code] if code >= 0 else "" for code in codes] if len(classes) > 1 else None
    paths = [paths[row] for row in embedded.rows]
    sizes = [
        (part.shape[2], part.shape[1], Path(path).stat().st_size)
        for part, path in zip(located.parts, paths, strict=True)
    ]
    described = Pictures(
        embedded.digests,
        embedded.signatures,
        np.array(sizes),
        np.array([Path(path).is_symlink() for path in paths]),
        lambda row, least: viewing.read(paths[row], least),
        lambda row: traits.of_file(paths[row]),
    )
    names = located.sources().tolist()
    return Source(embedded.vectors, names, written, None, (), described, paths, unread)


def _of_arrays(located: Input, config: GroupingConfig, network: Backbone) -> Source:
    """Embeds images that are in memory. Each is read at its own size, and on its own scale."""
    images = list[np.ndarray]()
    for part in located.parts:
        height, width, _ = assembly.layout_of(part, config).shape
        images += list(assembly.pixels_of(Input([part]), config, (height, width, 3), False)[0])

    def read(row: int, least: int = 0) -> Image.Image:
        return viewing.as_rgb(images[row])

    embedded, signatures, keys = [], list[np.ndarray](), list[str]()
    for start in range(0, len(images), CHUNK):
        chunk = list(map(read, range(start, min(start + CHUNK, len(images)))))
        signatures += map(search.signature, chunk)
        keys += (hashlib.sha256(each.tobytes()).hexdigest()[:32] for each in chunk)
        embedded.append(network(np.stack([backbone.crop(each, network.size) for each in chunk])))
    sizes = np.array([(image.shape[1], image.shape[0], 0) for image in images])
    described = Pictures(keys, np.array(signatures), sizes, np.zeros(len(keys), bool), read)
    return Source(np.concatenate(embedded), located.sources().tolist(), pictures=described)


def of_pictures(
    source: Any,
    config: GroupingConfig,
    network: Backbone,
    cache: EmbeddingCache,
    mapper: Mapper = map,
) -> Source:
    """Embeds a folder, a picture, a list of paths, or an array of images."""
    if (path := path_of(source)) and path.is_dir():
        located = folders.find(path, skip=True)
    else:
        located = data.find(path, config) if path else memory.find(source, "X")
    if located.pictures or located.bad:
        return _of_files(located, network, cache, mapper)
    return _of_arrays(located, config, network)


def of_numbers(
    source: Any, config: GroupingConfig, limited: bool, features: Sequence[str] | None = None
) -> Source:
    """Reads an array, a DataFrame or a file. A fitted model names the `features` that it needs."""
    if (path := path_of(source)) and holds_pictures(path):
        raise ConfigError("backbone", f"must be given for pictures, such as {backbone.DEFAULT}")
    ignored = () if features else config.ignore_columns or ()
    table = vectors.read(source, config.label_column, ignored, limited, features)
    for sentence in () if features else table.roles:
        log.info("%s", sentence)
    written = table.labels and labels.respelt(table.labels, log.warning)
    read = table.values, table.names, written, table.columns, table.roles
    return Source(*read, is_embedding=table.is_embedding, has_ids=table.has_ids)
