"""From images to a finished run folder."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from common import devices, files, provenance
from common.checkpoints import Checkpoint
from common.config import Config, TrainingConfig
from common.data.images import Dataset
from common.records import Record
from common.runs import RunFolder

log = logging.getLogger(__name__)

XLA_STEPS = 1000  # From about this many steps, both models win back the time that XLA compiles.


def gains_from_xla(config: TrainingConfig, images: int) -> bool:
    steps = math.ceil(images * config.passes(images) / config.batch_size)
    return config.epochs * steps >= XLA_STEPS


def record(
    config: Config,
    data: Dataset,
    folder: RunFolder,
    how: dict[str, Any],
    compute: Callable[[dict[str, Any]], Record],
) -> Record:
    """Holds the folder while `compute` turns the provenance into a record, and writes that."""
    start = time.perf_counter()
    folder.check(config)
    folder.check_data(data.digest)
    with folder.claim(config):
        if folder.finished:
            return Record.read(folder.path)
        result = compute(provenance.describe(data, folder.provenance()) | how)
        seconds = result.provenance.get("seconds", 0) + time.perf_counter() - start
        result.provenance["seconds"] = round(seconds, 1)
        result.write(folder.path)
    return result


def _write_views(task: Any, result: Record, folder: RunFolder) -> None:
    from common import plotting
    from common.pages import explorer, gallery

    folder.figures.mkdir(exist_ok=True)
    for name, figure in task.figures(result).items():
        files.write_bytes(folder.figures / f"{name}.png", plotting.to_png(figure))
    files.write_text(folder.gallery, gallery.page(result, task.data, task.gallery(result)))
    files.write_text(folder.explorer, explorer.page(result, task.data, task.space(result)))


def train(
    make_task: Callable[[bool], Any],
    config: TrainingConfig,
    data: Dataset,
    folder: RunFolder,
    threads: int,
    xla: bool | None = None,
    mirrors: list[str] | None = None,
) -> Record:
    """Fits or resumes the task that `make_task(xla)` builds, on any `mirrors`, and scores it."""
    if xla is None:
        xla = not mirrors and folder.provenance().get(
            "xla", gains_from_xla(config, len(data.train))
        )

    def compute(origin: dict[str, Any]) -> Record:
        from common import replicas, saving, training

        resume = Checkpoint.read(folder.checkpoint) if folder.checkpoint.exists() else None
        sizes = len(data.train), len(data.test)
        how = f"{origin['device']}, {threads} threads, XLA {'on' if xla else 'off'}"
        log.info("Training %s on %d images, scoring on %d. Device: %s", config.model, *sizes, how)
        with replicas.scope(mirrors):
            task = make_task(bool(xla))
        history = training.fit(task, folder, origin, resume)
        saving.save_model(task.model, folder.model)
        metrics, arrays = task.evaluate()
        metrics = {"loss": history[-1]["loss"], **metrics}
        earlier = {"seconds": sum(row["seconds"] for row in resume.history) if resume else 0}
        result = Record(config.model, config.to_dict(), metrics, origin | earlier, history, arrays)
        _write_views(task, result, folder)
        return result

    device = f"{len(mirrors)} × {devices.name()}, mirrored" if mirrors else devices.name()
    how = {"threads": threads, "device": device, "xla": xla}
    return record(config, data, folder, how, compute)
