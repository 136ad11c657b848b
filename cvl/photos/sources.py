"""Whatever is to be grouped, as vectors: pictures through the backbone, and numbers as they are."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common import data
from common.config import Config
from common.data import assembly, labels, vectors, viewing
from common.data.readers import folders, memory, pictures
from common.data.stored import Found
from common.errors import ConfigError, UserError
from cvl.photos import backbone, embedding, library

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Source:
    vectors: np.ndarray  # [N, F]
    names: list[str]
    labels: list[str] | None = None  # They only score. An empty text is a missing one.
    columns: list[str] | None = None
    palettes: np.ndarray | None = None
    # Of picture files alone:
    paths: list[str] | None = None
    digests: list[str] | None = None
    bad: Sequence[tuple[str, str]] = ()  # A name, and the reason.


def path_of(source: Any) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    if not (path := Path(source).expanduser()).exists():
        raise UserError(f"{source} does not exist")
    return path


def holds_pictures(path: Path) -> bool:
    """If not, it holds vectors."""
    if path.is_dir() or pictures.is_picture(path):
        return True
    if path.suffix.lower() not in vectors.SUFFIXES:
        raise UserError(f"cannot read {path}: give a folder of pictures, or a .npy, .npz or .csv")
    return False


def _of_files(found: Found, name: str, folder: Path | None, mapper: library.Mapper) -> Source:
    paths = [str(Path(part.origin).absolute()) for part in found.parts]
    shelf = library.shelf(paths, embedding.loaded(name), folder, mapper)
    bad = sorted([*((str(Path(path).absolute()), why) for path, why in found.bad), *shelf.bad])
    if bad and (found.listed or not len(shelf.rows)):  # A list expects a row for each.
        raise UserError("cannot read {}: {}".format(*bad[0]) + f" (files unread: {len(bad):,})")
    found.tell()
    for path, reason in bad:
        log.warning("Skipped %s: %s", path, reason)
    found = dataclasses.replace(found, parts=[found.parts[row] for row in shelf.rows])
    codes, classes = labels.encode(found)
    written = [classes[code] if code >= 0 else "" for code in codes] if len(classes) > 1 else None
    kept = [paths[row] for row in shelf.rows]
    names = found.sources().tolist()
    return Source(shelf.vectors, names, written, None, shelf.palettes, kept, shelf.digests, bad)


def _of_arrays(found: Found, config: Config, name: str) -> Source:
    """Images in memory. Each part is read at its own size."""
    embedded, palettes = [], list[np.ndarray]()
    for part in found.parts:
        pixels, _ = assembly.pixels_of(Found([part]), config, None, limited=False)
        for start in range(0, len(pixels), library.CHUNK):
            images = list(map(viewing.as_rgb, pixels[start : start + library.CHUNK]))
            palettes += map(embedding.palette, images)
            embedded.append(embedding.loaded(name)(np.stack(list(map(backbone.crop, images)))))
    return Source(np.concatenate(embedded), found.sources().tolist(), palettes=np.array(palettes))


def read(
    source: Any,
    config: Any,
    folder: Path | None = None,
    mapper: library.Mapper = map,
    limited: bool = True,
) -> Source:
    """With the `config.backbone`, pictures; without, vectors. `folder` keeps the embeddings."""
    path = path_of(source)
    if not config.backbone:
        if path and holds_pictures(path):
            raise ConfigError("backbone", f"must be given for pictures, such as {backbone.DEFAULT}")
        table = vectors.read(source, config.label_column, limited)
        for note in table.notes:
            log.info("%s", note)
        return Source(table.values, table.names, table.labels, table.columns)
    if path and path.is_dir():
        found = folders.find(path, skip=True)
    else:
        found = data.find(path, config) if path else memory.find(source, "X")
    if found.pictures or found.bad:
        return _of_files(found, config.backbone, folder, mapper)
    return _of_arrays(found, config, config.backbone)
