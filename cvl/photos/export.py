"""A folder for each cluster. Nothing is moved, replaced or deleted, here or among the originals."""

import collections
import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from common import files


def _places(paths: Sequence[str], clusters: np.ndarray) -> list[Path]:
    """Each picture keeps its name. Where a cluster has that twice, it keeps its folders too."""
    digits, root = len(str(clusters.max())), os.path.commonpath(paths)
    keys = [(c, PurePath(path).name.casefold()) for c, path in zip(clusters, paths, strict=True)]
    counts = collections.Counter(keys)
    return [
        Path(
            f"{key[0]:0{digits}}",
            os.path.relpath(path, root) if counts[key] > 1 else PurePath(path).name,
        )
        for key, path in zip(keys, paths, strict=True)
    ]


def write(
    paths: Sequence[str], digests: Sequence[str], clusters: np.ndarray, out: Path, how: str
) -> Path:
    """Writes "copies" or "links". Another grouping gets another folder, so edits there survive."""
    places = _places(paths, clusters)
    content = os.fsencode("\0".join([*map(str, places), *paths, *digests]))
    folder = out / f"{how}-{clusters.max() + 1}-{hashlib.sha256(content).hexdigest()[:6]}"
    for path, place in zip(paths, places, strict=True):
        if os.path.lexists(target := folder / place):
            continue
        with files.writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if how == "links":
                target.symlink_to(path)
            else:
                shutil.copy2(path, partial := target.with_name(f"{files.PARTIAL}copy"))
                partial.rename(target)
    return folder
