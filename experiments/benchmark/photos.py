"""The sides of the groups that time capsules-cluster."""

import concurrent.futures
import importlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs

from common.errors import UserError
from cvl.photos import backbone, dinov2
from experiments.benchmark import timing
from experiments.benchmark.timing import Measure


def backbones(threads: int) -> dict[str, Callable]:
    """Ours and that of `transformers`, on one batch. They must agree."""
    ours = backbone.Backbone(backbone.DEFAULT)
    crops = np.random.default_rng(0).integers(
        0, 256, (backbone.BATCH, *[backbone.SIZE] * 2, 3), "B"
    )
    try:
        torch, transformers = (importlib.import_module(x) for x in ("torch", "transformers"))
    except ImportError as error:
        raise UserError("the backbone group needs torch and transformers") from error
    torch.set_num_threads(threads)
    model = transformers.Dinov2Model.from_pretrained(ours.folder).eval()

    def theirs() -> Any:
        pixels = torch.tensor(np.float32((crops / 255 - dinov2.MEAN) / dinov2.SPREAD))
        with torch.inference_mode():
            tokens = model(pixels.permute(0, 3, 1, 2)).pooler_output
        return torch.nn.functional.normalize(tokens).numpy()

    np.testing.assert_allclose(ours(crops), theirs(), atol=1e-4)
    return {"ours": lambda: ours(crops), "theirs": theirs}


def command(source: Path, out: Path) -> Measure:
    """Times the whole of capsules-cluster, with no count given."""
    arguments = [sys.executable, "-m", "experiments.cluster", str(source), f"--out={out}"]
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
