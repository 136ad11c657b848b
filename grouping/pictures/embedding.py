"""Turns picture files into vectors and thumbnails. Each picture is decoded once, for both."""

import concurrent.futures
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from common import files
from common.data import viewing
from common.errors import UserError
from grouping.pictures import backbone

THUMBNAIL = 384  # Its longer side is twice what the gallery shows, for dense screens.


class Embedded(NamedTuple):
    """What a file gave: either all but the `problem`, or that alone."""

    digest: str = ""
    vector: np.ndarray | None = None
    thumbnail: bytes = b""
    problem: str = ""


def digest_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def decoded(path: str, size: int) -> tuple[Embedded, np.ndarray | None]:
    """Returns all that a file gives but its vector, and the crop to compute that from."""
    try:
        with files.reading(path):
            digest, picture = digest_of(path), viewing.read(path, max(2 * size, THUMBNAIL))
    except UserError as error:
        return Embedded(problem=str(error).removeprefix(f"cannot read {path}: ")), None
    crop = backbone.crop(picture, size)
    return Embedded(digest, None, viewing.thumbnail(picture, THUMBNAIL)), crop


def of_files(
    paths: Sequence[str], name: str, size: int, rounded: bool, weights: str
) -> list[Embedded]:
    """Embeds a few files, here or on a Dask worker, with the backbone whose hash is `weights`."""
    network = backbone.loaded(name, size, rounded)
    if network.digest != weights:
        raise UserError(f"a worker has other weights in {name} than this machine has")
    results = list[Embedded]()
    # One thread decodes the next pictures while this one embeds.
    with concurrent.futures.ThreadPoolExecutor(1) as decoder:
        decoding = [decoder.submit(decoded, path, size) for path in paths]
        for start in range(0, len(paths), step := backbone.batch_size()):
            batch = [future.result() for future in decoding[start : start + step]]
            crops = [crop for _, crop in batch if crop is not None]
            vectors = iter(network(np.stack(crops)) if crops else ())
            results += (x if x.problem else x._replace(vector=next(vectors)) for x, _ in batch)
    return results
