"""Writes a folder for each cluster. No file is moved, replaced or deleted, here or elsewhere."""

import collections
import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from common import files
from common.errors import UserError

LONGEST_NAME = 60
RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # Windows refuses these names.


def _folder_names(count: int, groups: Sequence[str] | None) -> list[str]:
    """Returns a name for each cluster's folder that is safe and distinct on any file system."""
    numbers = [f"{cluster:0{len(str(count - 1))}}" for cluster in range(count)]
    if not groups:
        return numbers
    names = [
        re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name)[:LONGEST_NAME].strip(". ") for name in groups
    ]
    names = [name if name and not RESERVED.fullmatch(name) else f"_{name}" for name in names]
    uses = collections.Counter(map(str.casefold, names))
    return [
        name if uses[name.casefold()] == 1 else f"{name} ({number})"
        for name, number in zip(names, numbers, strict=False)
    ]


def _places(paths: Sequence[str], folders: Sequence[str]) -> list[Path]:
    """Returns each picture's new path: its name, with its folders if its cluster has it twice."""
    root = os.path.commonpath(paths)
    keys = [(f, PurePath(path).name.casefold()) for f, path in zip(folders, paths, strict=True)]
    counts = collections.Counter(keys)
    return [
        Path(key[0], os.path.relpath(path, root) if counts[key] > 1 else PurePath(path).name)
        for key, path in zip(keys, paths, strict=True)
    ]


def _link(path: str, target: Path) -> None:
    try:
        target.symlink_to(path)
    except OSError as error:
        raise UserError(
            f"cannot make the link {target} ({error.strerror}). Windows needs Developer Mode for "
            "links, and FAT drives have none: use --folders=copies"
        ) from error


def _copy(path: str, target: Path) -> None:
    shutil.copyfile(path, partial := target.with_name(f"{files.PARTIAL}copy"))
    with contextlib.suppress(OSError):  # Network shares and FAT drives refuse some metadata.
        shutil.copystat(path, partial)
    partial.rename(target)


def write(
    paths: Sequence[str],
    digests: Sequence[str],
    clusters: np.ndarray,
    groups: Sequence[str] | None,
    out: Path,
    how: str,
) -> Path:
    """Writes "copies" or "links". Another grouping gets another folder, so edits there survive."""
    names = _folder_names(clusters.max() + 1, groups)
    places = _places(paths, [names[cluster] for cluster in clusters])
    content = os.fsencode("\0".join([*map(str, places), *paths, *digests]))
    folder = out / f"{how}-{clusters.max() + 1}-{hashlib.sha256(content).hexdigest()[:6]}"
    for path, place in zip(paths, places, strict=True):
        if not os.path.lexists(target := folder / place):
            with files.writing(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                (_link if how == "links" else _copy)(path, target)
    return folder
