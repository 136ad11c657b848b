"""The IDX files in which MNIST and Fashion-MNIST are published."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from common.data.images import Images
from common.errors import UserError

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


def _find(folder: Path, name: str) -> Path | None:
    """Finds a file packed or not, and as unpacking tools name it: train-images.idx3-ubyte."""
    names = (f"{name}.gz", name, name.replace("-idx", ".idx"))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def holds_any(folder: Path) -> bool:
    return any(_find(folder, name) for name in FILES)


def read_array(path: Path, rank: int) -> np.ndarray:
    """Reads an array of unsigned bytes with `rank` axes."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            magic, *shape = struct.unpack(f">{rank + 1}I", file.read(4 * (rank + 1)))
            if magic != 0x800 + rank:
                raise ValueError(f"it is not an IDX file of bytes with {rank} axes")
            body = file.read()
        if len(body) != math.prod(shape) or not body:
            raise ValueError(f"it promises {math.prod(shape)} values and holds {len(body)}")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}): put a fresh copy there") from error
    return np.frombuffer(body, np.uint8).reshape(shape)


def _read_split(images: Path, labels: Path) -> Images:
    pixels, classes = read_array(images, 3), read_array(labels, 1)
    if len(pixels) != len(classes):
        raise UserError(
            f"{images} holds {len(pixels)} images and {labels} holds {len(classes)} labels: "
            "put a matching pair there"
        )
    return Images(pixels[..., None], classes.astype(np.int64))


def read_folder(folder: Path) -> tuple[Images, Images]:
    """Reads the training and the test split."""
    found = {name: path for name in FILES if (path := _find(folder, name))}
    if missing := [f"{name}.gz" for name in FILES if name not in found]:
        raise UserError(f"put {', '.join(missing)} in {folder}, beside the other IDX files")
    paths = list(found.values())
    return _read_split(*paths[:2]), _read_split(*paths[2:])
