"""What several test files share."""

import base64
import gzip
import json
import os
import re
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from common import data
from common.config import Config
from common.data.images import Dataset, Images
from common.data.readers import idx

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
FIXTURES = ROOT / "tests" / "fixtures"
MODES = ("eager", "graph", "xla")

TINY_CVL = {"filters": (4, 8), "kernel_sizes": (3, 3), "strides": (2, 2), "primary_dim": 4}
TINY_CVL |= {"num_clusters": 3, "capsule_dim": 5, "decoder_units": 7, "tsne_images": 0}
TINY_BCAPS = {"num_capsules": 3, "capsule_dim": 4, "head_dim": 10, "hidden_units": 6}
TINY_BCAPS |= {"decoder_units": 7}


def in_mode(mode, function):
    import tensorflow as tf

    if mode == "eager":
        return function
    return tf.function(function, jit_compile=mode == "xla", autograph=False)


def close(actual, expected, tolerance=1e-5):
    """Equal to within a share of the largest expected value."""
    expected = np.asarray(expected)
    atol = tolerance * max(np.abs(expected).max(), 1e-3)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=atol, equal_nan=False)


def dataset(count=24, shape=(8, 8, 1), classes=3, seed=0):
    random = np.random.default_rng(seed)

    def images():
        labels = np.arange(count) % classes if classes else None
        return Images(random.integers(0, 256, (count, *shape), np.uint8), labels)

    return Dataset(images(), images(), tuple(map(str, range(classes))))


def task(config, images, xla=False, folder=None):
    from common.training.run import task_of
    from experiments.run import method_of

    return task_of(method_of(config), config, images, xla, folder)


def idx_bytes(array):
    header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, images):
    folder.mkdir(parents=True)
    arrays = [x for part in (images.train, images.test) for x in (part.pixels[..., 0], part.labels)]
    for name, array in zip(idx.FILES, arrays, strict=True):
        (folder / f"{name}.gz").write_bytes(gzip.compress(idx_bytes(array)))


def pictures(count=6, shape=(6, 6, 1), seed=0):
    """Random 8-bit images that hold both black and white."""
    images = np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)
    images[:, 0, 0], images[:, 0, 1] = 0, 255
    return images


def write_pictures(folder, images, names=None):
    names = names or [f"{index:03}.png" for index in range(len(images))]
    for name, image in zip(names, images, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze(-1) if image.shape[-1] == 1 else image).save(folder / name)
    return folder


def read(path, **settings):
    return data.load(Config(dataset=str(path), **settings))


def in_order(images):
    """The pixels, sorted back by their sources."""
    return images.pixels[sorted(range(len(images)), key=lambda i: images.sources[i].zfill(99))]


def as_flags(settings):
    listed = {k: ",".join(map(str, v)) if np.ndim(v) else v for k, v in settings.items()}
    listed.pop("reader_omits", None)  # These two have no flag.
    listed.pop("absolute_activations", None)
    return [f"--{name}={value}" for name, value in listed.items() if value is not None]


def start(*arguments, **options):
    """Starts Python as a user would, with this checkout on its path."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, **pipes | options
    )


def python(*arguments, **options):
    with start(*arguments, **options) as process:
        out, err = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def command(module, *flags, **options):
    return python("-m", f"experiments.{module}", *flags, **options)


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def refuses(result, *words):
    """One line on stderr, which holds each of the words."""
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    for word in words:
        assert str(word) in line


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def untimed(row):
    return {name: value for name, value in row.items() if not name.endswith("seconds")}


def page_data(folder):
    """What the script of a folder's gallery is given."""
    page = (folder / "gallery.html").read_text(encoding="utf-8")
    content = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    packed = dict.fromkeys(("clusters", "order", "originals", "nearest"), "<i4")
    packed |= dict.fromkeys(("confidence", "outlierScores"), "<f4")
    arrays = {k: np.frombuffer(base64.b64decode(content[k]), dtype) for k, dtype in packed.items()}
    return content | {name: array.tolist() for name, array in arrays.items()}
