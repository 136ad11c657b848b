"""Keeps each picture's vector and thumbnail, so that a picture is embedded only once.

They are kept by the file's content: a picture that was moved or renamed is known, and one that was
edited is not.
"""

import contextlib
import functools
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from common import files
from cvl.photos import embedding
from cvl.photos.backbone import BATCH, Backbone

log = logging.getLogger(__name__)

DATABASE, THUMBNAILS = "embeddings.sqlite", "thumbnails"
CHUNK = 4 * BATCH  # Files in a task, and the most that a stopped run loses.
TABLES = """
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT);
CREATE TABLE IF NOT EXISTS vectors (
    backbone TEXT, digest TEXT, vector BLOB, palette BLOB, PRIMARY KEY (backbone, digest));
"""
Mapper = Callable[[Callable, Sequence], Iterable]  # As `map`, with results in order.


class Shelf(NamedTuple):
    rows: np.ndarray  # [N]: the places of the readable files among those asked for.
    digests: list[str]
    vectors: np.ndarray  # [N, F]
    palettes: np.ndarray
    bad: list[tuple[str, str]]  # A path, and the reason.


def thumbnail(digest: str) -> str:
    """Its path within the folder."""
    return f"{THUMBNAILS}/{digest[:2]}/{digest}.jpg"


def drop_thumbnails(folder: Path, kept: Iterable[str]) -> None:
    """Deletes those of all other pictures, so that a removed one is not passed on with the page."""
    wanted = {folder / thumbnail(digest) for digest in kept}
    for path in set(folder.glob(f"{THUMBNAILS}/??/{'[0-9a-f]' * 32}.jpg")) - wanted:
        path.unlink()


def _digest(database: sqlite3.Connection, path: str) -> str:
    """A file is read again only if its size or its times have changed."""
    status, key = Path(path).stat(), os.fsencode(Path(path).absolute())
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    known = database.execute("SELECT digest FROM files WHERE path=? AND stamp=?", (key, stamp))
    for (digest,) in known:
        return digest
    digest = embedding.digest_of(path)
    database.execute("REPLACE INTO files VALUES (?, ?, ?)", (key, stamp, digest))
    return digest


def _keep(
    database: sqlite3.Connection, folder: Path | None, backbone: Backbone, new: embedding.Embedded
) -> list[bytes]:
    if folder:
        (path := folder / thumbnail(new.digest)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(new.thumbnail)
    blobs = [np.asarray(each, "<f4").tobytes() for each in (new.vector, new.palette)]
    row = backbone.digest, new.digest, *blobs
    database.execute("REPLACE INTO vectors VALUES (?, ?, ?, ?)", row)
    return blobs


def _shelf(
    database: sqlite3.Connection,
    paths: Sequence[str],
    backbone: Backbone,
    folder: Path | None,
    mapper: Mapper,
) -> Shelf:
    digests, problems = dict[str, str](), dict[str, str]()
    for path in tqdm(paths, "Looking", unit=" files", delay=2, leave=False, disable=None):
        try:
            digests[path] = _digest(database, path)
        except OSError as error:
            problems[path] = str(error.strerror)
    stored = database.execute(
        "SELECT digest, vector, palette FROM vectors WHERE backbone=?", (backbone.digest,)
    )
    vectors = {d: v for d, *v in stored if not folder or (folder / thumbnail(d)).exists()}
    new = list({digest: path for path, digest in digests.items() if digest not in vectors}.values())
    log.info("%d files, of which %d are to be embedded", len(paths), len(new))

    chunks = [new[start : start + CHUNK] for start in range(0, len(new), CHUNK)]
    results = mapper(functools.partial(embedding.of_files, name=backbone.name), chunks)
    reasons = {}
    progress = tqdm(total=len(new), desc="Embedding", unit=" pictures", smoothing=0, delay=1)
    for chunk, found in zip(chunks, results, strict=True):
        for path, result in zip(chunk, found, strict=True):
            if result.digest == digests[path]:
                vectors[result.digest] = _keep(database, folder, backbone, result)
            else:
                reasons[digests[path]] = result.problem or "it changed while it was read"
        database.commit()
        progress.update(len(chunk))
    progress.close()

    problems |= {path: reasons[digest] for path, digest in digests.items() if digest in reasons}
    rows = [row for row, path in enumerate(paths) if path not in problems]
    kept = [digests[paths[row]] for row in rows]
    matrix, palettes = (
        np.array([np.frombuffer(vectors[d][i], "<f4") for d in kept]) for i in (0, 1)
    )
    return Shelf(np.array(rows, int), kept, matrix, palettes, list(problems.items()))


def shelf(
    paths: Sequence[str], backbone: Backbone, folder: Path | None = None, mapper: Mapper = map
) -> Shelf:
    """The vectors of the files. Without a `folder`, nothing is kept."""
    path = folder / DATABASE if folder else ":memory:"
    with (
        files.writing(Path(path), sqlite3.Error),
        contextlib.closing(sqlite3.connect(path)) as database,
    ):
        database.executescript(TABLES)
        try:
            return _shelf(database, paths, backbone, folder, mapper)
        finally:
            database.commit()
