"""From images to a finished run folder."""

import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from common import data
from common.backend import devices
from common.config import Config, TrainingConfig
from common.data.images import Dataset
from common.runs import model_file, provenance
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.training import footprint

log = logging.getLogger(__name__)

XLA_STEPS = 1000  # From about this many steps, both models win back the time that XLA compiles.


def gains_from_xla(config: TrainingConfig, images: int) -> bool:
    steps = math.ceil(images * config.passes(images) / config.batch_size)
    return config.epochs * steps >= XLA_STEPS


def dataset_of(
    found: Any, config: Config, limited: bool, model_fn: Callable | None, features: Any = None
) -> Dataset:
    """Reads the images that a reader found, if they fit with the model that they would get."""
    size = None
    if isinstance(config, TrainingConfig):
        size = functools.partial(footprint.of, config, model_fn)
    features = config.paths().get("features") if features is None else features
    return data.split(found, config, limited, footprint=size, features=features)


def task_of(
    config: TrainingConfig,
    dataset: Dataset,
    model_fn: Callable | None,
    xla: bool,
    folder: RunFolder | None = None,
    **options: Any,
) -> Any:
    model = config.part("model").of(config, dataset.train.shape, model_fn)
    model.notes.update({"white": dataset.white, "input_shape": dataset.input_shape})
    return config.part("task")(model, dataset, xla, folder, **options)


def record(
    config: Config,
    dataset: Dataset,
    folder: RunFolder,
    how: dict[str, Any],
    compute: Callable[[dict[str, Any]], Record],
) -> Record:
    """Holds the folder while `compute` turns the provenance into a record, and writes that."""
    start = time.perf_counter()
    folder.check(config)
    folder.check_data(dataset.digest)
    with folder.claim(config):
        if folder.finished:
            return Record.read(folder.path)
        result = compute(provenance.describe(dataset, folder.provenance()) | how)
        seconds = result.provenance.get("seconds", 0) + time.perf_counter() - start
        result.provenance["seconds"] = round(seconds, 1)
        result.write(folder.path)
    return result


def train(
    config: TrainingConfig,
    dataset: Dataset,
    folder: RunFolder,
    threads: int,
    model_fn: Callable | None = None,
    xla: bool | None = None,
    mirrors: list[str] | None = None,
    **options: Any,
) -> Record:
    """Fits or resumes the run, on any `mirrors`, and scores it. `options` are its task's."""
    config = folder.check(config).resolved(dataset.train.shape)
    if xla is None:
        gains = gains_from_xla(config, len(dataset.train))
        xla = not mirrors and folder.provenance().get("xla", gains)

    def compute(origin: dict[str, Any]) -> Record:
        from common.backend import replicas
        from common.training import loop

        resume = Checkpoint.read(folder.checkpoint) if folder.checkpoint.exists() else None
        sizes = len(dataset.train), len(dataset.test)
        how = f"{origin['device']}, {threads} threads, XLA {'on' if xla else 'off'}"
        log.info("Training %s on %d images, scoring on %d. Device: %s", config.model, *sizes, how)
        with replicas.scope(mirrors):
            task = task_of(config, dataset, model_fn, bool(xla), folder, **options)
        history = loop.fit(task, origin, resume)
        model_file.write(task.model.bare(model_fn), folder.model)
        metrics, arrays = task.evaluate()
        metrics = {"loss": history[-1]["loss"], **metrics}
        earlier = {"seconds": sum(row["seconds"] for row in resume.history) if resume else 0}
        return Record(config.model, config.to_dict(), metrics, origin | earlier, history, arrays)

    device = f"{len(mirrors)} × {devices.name()}, mirrored" if mirrors else devices.name()
    how = {"threads": threads, "device": device, "xla": xla, **devices.arithmetic()}
    return record(config, dataset, folder, how, compute)
