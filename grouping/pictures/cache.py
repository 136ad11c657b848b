"""Keeps each picture's vector and thumbnail, so that a picture is embedded only once.

They are kept by the file's content. So a picture that was moved or renamed is known, and one that
was edited is not. The cache holds no path, and forgets every picture that is no longer an input.
"""

import contextlib
import functools
import hashlib
import io
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from tqdm import tqdm

from common import files
from common.errors import UserError
from grouping.duplicates import search
from grouping.pictures import embedding, old_caches
from grouping.pictures.backbone import SIZE, Backbone

log = logging.getLogger(__name__)

DATABASE, THUMBNAILS = "embeddings.sqlite", "thumbnails"
CHUNK = 32  # A task embeds this many files, and a stopped run loses no more.
LONG_SECONDS = 600  # A run that will take longer than this is told how to be quicker.
TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS stamps (stamp TEXT PRIMARY KEY, digest TEXT);
CREATE TABLE IF NOT EXISTS vectors (
    backbone TEXT, digest TEXT, vector BLOB, signature BLOB, PRIMARY KEY (backbone, digest));
CREATE TABLE IF NOT EXISTS comparisons (pair TEXT PRIMARY KEY, kind TEXT);
CREATE TABLE IF NOT EXISTS unchecked (digest TEXT PRIMARY KEY, omitted TEXT);
"""
Mapper = Callable[[Callable, Sequence], Iterable]  # It works like `map`, and keeps the order.


class Embeddings(NamedTuple):
    rows: np.ndarray  # [N]: the places of the readable files among those that were asked for.
    digests: list[str]
    vectors: np.ndarray  # [N, F]
    signatures: np.ndarray  # [N, side, side], for `grouping.duplicates`.
    unread: list[tuple[str, str]]  # The path of each other file, and the reason.


def thumbnail(digest: str) -> str:
    """Returns the path of a picture's thumbnail within the grouping's folder."""
    return f"{THUMBNAILS}/{digest[:2]}/{digest}.jpg"


def _signature(thumbnail_bytes: bytes) -> bytes:
    return search.signature(Image.open(io.BytesIO(thumbnail_bytes))).tobytes()


def _stamp(path: str) -> str:
    """Returns a hash that changes whenever the file at this path may have changed."""
    status = Path(path).stat()
    facts = f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return hashlib.sha256(os.fsencode(path + facts)).hexdigest()[:32]


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    try:
        if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError
        database.executescript(TABLES)
        old_caches.migrate(database)
    except sqlite3.Error:
        database.close()
        raise
    return database


class EmbeddingCache:
    """The cache in a grouping's folder. Without a folder, it keeps nothing after it is closed."""

    def __init__(self, database: sqlite3.Connection, folder: Path | None) -> None:
        self._database = database
        self._folder = folder
        self._stamps: dict[str, str] = {}  # The digests of the current input, by their stamps.
        self.comparisons = dict(database.execute("SELECT pair, kind FROM comparisons"))

    @classmethod
    @contextlib.contextmanager
    def opened(cls, folder: Path | None) -> Iterator[Self]:
        path = folder / DATABASE if folder else Path(":memory:")
        with files.writing(path, sqlite3.Error):
            try:
                database = _connect(path)
            except (
                sqlite3.OperationalError
            ):  # The disk is full or locked, and the file may be fine.
                raise
            except sqlite3.DatabaseError:
                log.warning("%s is damaged, so the pictures are embedded again", path)
                path.unlink()
                database = _connect(path)
            with contextlib.closing(database):
                try:
                    yield cls(database, folder)
                finally:
                    database.commit()

    def _digest(self, path: str) -> str:
        """Returns the hash of a file, which is read only if its size or its times have changed."""
        stamp = _stamp(path)
        known = self._database.execute("SELECT digest FROM stamps WHERE stamp=?", (stamp,))
        if not (digest := next(known, ("",))[0]):
            digest = embedding.digest_of(path)
            self._database.execute("REPLACE INTO stamps VALUES (?, ?)", (stamp, digest))
        self._stamps[stamp] = digest
        return digest

    def _store(self, key: str, new: embedding.Embedded) -> None:
        if self._folder:
            (path := self._folder / thumbnail(new.digest)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(new.thumbnail)
        row = key, new.digest, np.asarray(new.vector, "<f4").tobytes(), _signature(new.thumbnail)
        self._database.execute("REPLACE INTO vectors VALUES (?, ?, ?, ?)", row)

    def _cached(self, key: str) -> set[str]:
        """Returns the digests that have a vector, a signature and a thumbnail."""
        query = "SELECT digest, signature IS NULL FROM vectors WHERE backbone=?"
        stored = dict(self._database.execute(query, (key,)))
        if not self._folder:
            return set(stored)
        cached = stored.keys() & {path.stem for path in self._thumbnails()}
        for digest in (digest for digest in cached if stored[digest]):
            signature = _signature((self._folder / thumbnail(digest)).read_bytes())
            update = "UPDATE vectors SET signature=? WHERE backbone=? AND digest=?"
            self._database.execute(update, (signature, key, digest))
        return cached

    def _thumbnails(self) -> list[Path]:
        pattern = f"{THUMBNAILS}/??/{'[0-9a-f]' * 32}.jpg"
        return list(self._folder.glob(pattern)) if self._folder else []

    def _embed(
        self, paths: dict[str, str], backbone: Backbone, key: str, mapper: Mapper
    ) -> dict[str, str]:
        """Embeds the file of each digest. Returns why, for each digest that could not be read."""
        digests, problems = list(paths), {}
        chunks = [digests[start : start + CHUNK] for start in range(0, len(digests), CHUNK)]
        embed = functools.partial(
            embedding.of_files,
            name=backbone.name,
            size=backbone.size,
            rounded=backbone.rounded,
            weights=backbone.digest,
        )
        results = mapper(embed, [[paths[digest] for digest in chunk] for chunk in chunks])
        progress = tqdm(total=len(paths), desc="Embedding", unit=" pictures", smoothing=0, delay=1)
        last_end = 0.0
        for index, (chunk, embedded) in enumerate(zip(chunks, results, strict=True)):
            for digest, result in zip(chunk, embedded, strict=True):
                if result.digest == digest:
                    self._store(key, result)
                else:
                    problems[digest] = _problem(paths[digest], digest, result.problem)
            self._database.commit()
            progress.update(len(chunk))
            left = (time.monotonic() - last_end) * (len(chunks) - index - 1)
            if index == 1 and left > LONG_SECONDS and backbone.size >= SIZE:
                log.info(
                    "About %d minutes are left. --picture_size=154 would take less than half as "
                    "long, for slightly worse groups",
                    left / 60,
                )
            last_end = time.monotonic()
        progress.close()
        return problems

    def embeddings(self, paths: Sequence[str], backbone: Backbone, mapper: Mapper) -> Embeddings:
        """Returns the vectors of the files, and embeds those that the cache lacks."""
        key = backbone.digest + (f"@{backbone.size}" if backbone.size != SIZE else "")
        digests, unread = dict[str, str](), dict[str, str]()
        for path in tqdm(paths, "Looking", unit=" files", delay=2, leave=False, disable=None):
            try:
                digests[path] = self._digest(path)
            except OSError as error:
                unread[path] = str(error.strerror)
        old_caches.drop_wrong_colours(self._database, digests)
        cached = self._cached(key)
        new = {digest: path for path, digest in digests.items() if digest not in cached}
        log.info("%d files, of which %d are to be embedded", len(paths), len(new))
        problems = self._embed(new, backbone, key, mapper)
        unread |= {path: problems[digest] for path, digest in digests.items() if digest in problems}

        rows = [row for row, path in enumerate(paths) if path not in unread]
        kept = [digests[paths[row]] for row in rows]
        vectors, signatures = bytearray(), bytearray()
        query = "SELECT vector, signature FROM vectors WHERE backbone=? AND digest=?"
        for digest in kept:
            vector, signature = self._database.execute(query, (key, digest)).fetchone()
            vectors += vector
            signatures += signature
        return Embeddings(
            np.array(rows, int),
            kept,
            np.frombuffer(vectors, "<f4").reshape(len(kept) or 1, -1),
            np.frombuffer(signatures, np.uint8).reshape(-1, search.SIDE, search.SIDE),
            list(unread.items()),
        )

    def forget_others(self) -> None:
        """Deletes what belongs to no picture of the current input, and saves the comparisons."""
        database, digests = self._database, set(self._stamps.values())
        for path in self._thumbnails():
            if path.stem not in digests:
                path.unlink()
        for table, column, kept in (
            ("stamps", "stamp", self._stamps),
            ("vectors", "digest", digests),
            ("unchecked", "digest", digests),
        ):
            gone = [
                row
                for row in database.execute(f"SELECT {column} FROM {table}")
                if row[0] not in kept
            ]
            database.execute("CREATE TEMP TABLE gone (value TEXT)")
            database.executemany("INSERT INTO gone VALUES (?)", gone)
            database.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM gone)")
            database.execute("DROP TABLE gone")
        database.execute("DELETE FROM comparisons")
        pairs = [item for item in self.comparisons.items() if digests.issuperset(item[0].split())]
        database.executemany("INSERT INTO comparisons VALUES (?, ?)", pairs)


def _problem(path: str, digest: str, reported: str) -> str:
    """Says why a file gave no vector. If only a worker failed to read it, that is an error."""
    here, _ = embedding.decoded(path, SIZE)
    if here.digest == digest:
        raise UserError(
            f"a worker cannot read {path} ({reported or 'it has another file there'}), though this "
            "machine can: every worker needs the same pictures at the same paths"
        )
    return here.problem or "it changed while it was read"
