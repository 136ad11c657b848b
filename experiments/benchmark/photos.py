"""The sides of the groups that time capsules-cluster."""

import concurrent.futures
import functools
import importlib
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import make_blobs

from common.errors import UserError
from experiments.benchmark import timing
from experiments.benchmark.timing import Measure
from grouping.output import folder as grouping_folder
from grouping.pictures import backbone, cache, dinov2, embedding

LARGE_FILES = 32


def _default_backbone() -> backbone.Backbone:
    return backbone.loaded(backbone.DEFAULT, backbone.SIZE, backbone.has_bfloat16())


def backbones(threads: int) -> dict[str, Callable]:
    """Ours and that of `transformers`, on one batch. They must agree."""
    ours = _default_backbone()
    crops = np.random.default_rng(0).integers(
        0, 256, (backbone.BATCH, *[backbone.SIZE] * 2, 3), "B"
    )
    try:
        torch, transformers = (importlib.import_module(x) for x in ("torch", "transformers"))
    except ImportError as error:
        raise UserError("the backbone group needs torch and transformers") from error
    torch.set_num_threads(threads)
    model = transformers.Dinov2Model.from_pretrained(ours.folder, use_kernels=False).eval()

    def theirs() -> Any:
        pixels = torch.tensor(np.float32((crops / 255 - dinov2.MEAN) / dinov2.SPREAD))
        with torch.inference_mode():
            tokens = model(pixels.permute(0, 3, 1, 2)).pooler_output
        return torch.nn.functional.normalize(tokens).numpy()

    np.testing.assert_allclose(np.sum(ours(crops) * theirs(), axis=1), 1, atol=1e-3)
    return {"ours": lambda: ours(crops), "theirs": theirs}


def command(source: Path, out: Path, *flags: str) -> Measure:
    """Times the whole of capsules-cluster."""
    arguments = [sys.executable, "-m", "experiments.cluster", str(source), f"--out={out}", *flags]
    start = time.perf_counter()
    with (
        subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        peak = pool.submit(timing.peak_mb, process.pid, lambda: process.poll() is None)
        log = process.communicate()[1].decode(errors="replace")
    if process.returncode:
        raise UserError(f"capsules-cluster failed: {log.splitlines()[-1]}")
    return Measure.of([time.perf_counter() - start], "s", "", peak.result())


def on_vectors(count: int) -> Measure:
    """Times it on twenty overlapping Gaussian classes, with as many features as the backbone."""
    with tempfile.TemporaryDirectory() as folder:
        vectors, _ = make_blobs(count, 384, centers=20, cluster_std=12, random_state=0)
        np.save(path := Path(folder, "vectors.npy"), np.float32(vectors))
        return command(path, Path(folder, "out"))


def large_files(folder: Path) -> dict[str, dict[str, Callable]]:
    """Returns, for each suffix in the folder, two calls that each embed LARGE_FILES such files."""
    network = _default_backbone()

    def plainly(paths: list[str]) -> np.ndarray:
        return network(np.stack([backbone.crop(Image.open(path).convert("RGB")) for path in paths]))

    calls: dict[str, dict[str, Callable]] = {}
    for suffix in sorted({path.suffix.lower() for path in folder.glob("*.*")}):
        same = (str(path) for path in sorted(folder.iterdir()) if path.suffix.lower() == suffix)
        paths = list(itertools.islice(itertools.cycle(same), LARGE_FILES))
        ours = functools.partial(
            embedding.of_files, paths, network.name, network.size, network.rounded, network.digest
        )
        calls[suffix] = {"ours": ours, "plain": functools.partial(plainly, paths)}
    return calls


def write_cached_pictures(count: int, pictures: Path, out: Path) -> None:
    """Writes small pictures of noise, and a cache that gives them the vectors of twenty classes."""
    random = np.random.default_rng(0)
    vectors, _ = make_blobs(count, 384, centers=20, cluster_std=12, random_state=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    paths = [pictures / f"{row // 1000}" / f"{row}.jpg" for row in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8)).save(path)

    def embedded(path: str) -> embedding.Embedded:
        vector = vectors[int(Path(path).stem)]
        return embedding.Embedded(embedding.digest_of(path), vector, Path(path).read_bytes())

    def in_place_of_the_backbone(_: Callable, chunks: Any) -> Any:
        return (list(map(embedded, chunk)) for chunk in chunks)

    with grouping_folder.claimed(out, pictures), cache.EmbeddingCache.opened(out) as opened:
        network = _default_backbone()
        opened.embeddings(list(map(str, paths)), network, in_place_of_the_backbone)


def on_cached_pictures(count: int) -> Measure:
    with tempfile.TemporaryDirectory() as folder:
        pictures, out = Path(folder, "pictures"), Path(folder, "out")
        write_cached_pictures(count, pictures, out)
        return command(pictures, out)
