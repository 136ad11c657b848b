"""Writes that a kill cannot tear, and the lock on a folder."""

import contextlib
import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from common import formats
from common.errors import UserError

LOCK = ".lock"
PARTIAL = ".partial-"
DAMAGE = (
    *(OSError, EOFError, ValueError, KeyError, TypeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(PARTIAL + path.name)
    try:
        yield partial
        with open(partial, "r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    stored = {"format": formats.FORMAT, **content}
    write_text(path, json.dumps(stored, indent=1, allow_nan=False) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any], compress: bool = True) -> None:
    with replacing(path) as partial:
        save: Any = np.savez_compressed if compress else np.savez
        save(partial, format=formats.FORMAT, **arrays)


@contextlib.contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turns whatever a damaged file raises into one message that names it."""
    try:
        yield
    except UserError:
        raise
    except DAMAGE as error:
        raise UserError(f"cannot read {path}: {' '.join(str(error).split())}") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        content = dict(json.loads(path.read_bytes()))
    formats.check(content.pop("format", None), path)
    return content


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path), open(path, "rb") as file, np.load(file, allow_pickle=False) as stored:
        formats.check(stored.get("format"), path)
        return {name: stored[name] for name in stored.files if name != "format"}


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder and holds an operating-system lock on it, which dies with the process."""
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another process") from None
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
