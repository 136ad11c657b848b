"""Stored files: their format, writes that a kill cannot tear, and the lock on a folder."""

import contextlib
import json
import os
import time
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from common.errors import UserError

FORMAT = 4  # The version that every stored file carries.
LOCK = ".lock"
PARTIAL = ".partial-"
REPLACE_TRIES = 40
DAMAGE = (
    *(OSError, EOFError, ValueError, KeyError, TypeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


def check_format(version: Any, what: object) -> None:
    """Refuses a stored file that this release cannot read."""
    if version not in range(1, FORMAT + 1):
        raise UserError(
            f"{what} has format {version}, and this release reads up to format {FORMAT}: "
            "upgrade variational-capsules"
        )


@contextlib.contextmanager
def writing(path: Path, other: type[Exception] = OSError) -> Iterator[None]:
    """Turns a failed write into one message that names the file."""
    try:
        yield
    except (OSError, other) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UserError(f"cannot write {path}: {cause}") from error


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while another process reads `path`, as a study does to show its progress."""
    for _ in range(REPLACE_TRIES - 1):
        with contextlib.suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.05)
    partial.replace(path)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(PARTIAL + path.name)
    with writing(path):
        try:
            yield partial
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
            _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    stored = {"format": FORMAT, **content}
    write_text(path, json.dumps(stored, indent=1, allow_nan=False) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any], compress: bool = True) -> None:
    with replacing(path) as partial:
        save: Any = np.savez_compressed if compress else np.savez
        save(partial, format=FORMAT, **arrays)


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
    """Returns the content of a JSON file of ours, including its "format"."""
    with reading(path):
        content = dict(json.loads(path.read_bytes()))
    check_format(content.get("format"), path)
    return content


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path), open(path, "rb") as file, np.load(file, allow_pickle=False) as stored:
        check_format(stored.get("format"), path)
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
