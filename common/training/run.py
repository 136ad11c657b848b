"""Takes a run from its images to a finished run folder."""

import functools
import logging
import math
from collections.abc import Sequence
from typing import Any

from common import backend, data
from common.backend import devices, replicas
from common.config import TrainingConfig
from common.data.images import Dataset, Images
from common.data.stored import Input
from common.method import Method
from common.model import InputFormat
from common.runs import model_file, provenance
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.training import footprint, loop
from common.training.task import ImageTask
from common.training.watching import ProgressBar

log = logging.getLogger(__name__)

XLA_STEPS = 1000  # From about this many steps, both models win back the time that XLA compiles.
PAPERS_BATCH = 128 * 28 * 28


def gains_from_xla(config: TrainingConfig, train: Images) -> bool:
    """Counts a step on more pixels than the papers' batch has as several."""
    steps = math.ceil(len(train) * config.passes(len(train)) / config.batch_size)
    weight = max(1, config.batch_size * math.prod(train.shape) / PAPERS_BATCH)
    return config.epochs * steps * weight >= XLA_STEPS


def dataset_of(
    method: Method, config: TrainingConfig, source: Input, limited: bool, features: Any = None
) -> Dataset:
    """Reads the input's images, unless they and their model would pass the limits on memory."""
    features = config.paths().get("features") if features is None else features
    model_size = functools.partial(footprint.of, method, config)
    return data.split(source, config, limited, model_size, features)


def task_of(
    method: Method,
    config: TrainingConfig,
    dataset: Dataset,
    xla: bool,
    folder: RunFolder | None = None,
) -> ImageTask:
    """Builds an untrained model for the images, and the task that trains it."""
    model = method.build(config, dataset.train.shape)
    model.input_format = InputFormat(dataset.white, dataset.input_shape)
    return method.task(model, dataset, xla, folder)


def train(
    method: Method,
    config: TrainingConfig,
    dataset: Dataset,
    folder: RunFolder,
    threads: int,
    xla: bool | None = None,
    mirrors: list[str] | None = None,
    callbacks: Sequence = (),
) -> Record:
    """Fits or resumes the run, mirrored on any devices in `mirrors`, and then scores it."""
    config = folder.check(config).resolved(dataset.train.shape)
    if xla is False:
        backend.require_tensorflow("a run without XLA")
    elif backend.current().ALWAYS_COMPILES:
        xla = True
    elif xla is None:
        gains = gains_from_xla(config, dataset.train)
        xla = not mirrors and folder.provenance().get("xla", gains)

    def compute(origin: dict[str, Any]) -> Record:
        resume = Checkpoint.read(folder.checkpoint) if folder.checkpoint.exists() else None
        if resume and len(resume.history) >= config.epochs:
            origin = origin | provenance.of_scoring_alone(resume.provenance)
        sizes = len(dataset.train), len(dataset.test)
        how = f"{origin['device']}, {threads} threads, XLA {'on' if xla else 'off'}"
        how += f", {backend.TITLES[backend.name()]}"
        log.info("Training %s on %d images, scoring on %d. Device: %s", config.model, *sizes, how)
        with replicas.scope(mirrors):
            task = task_of(method, config, dataset, bool(xla), folder)
        history = loop.fit(task, origin, resume, callbacks)
        model_file.write(method.without_optimizer(task.model), folder.model)
        metrics, arrays = task.evaluate()
        metrics = {"loss": history[-1]["loss"], **metrics}
        earlier = {"seconds": sum(row["seconds"] for row in resume.history) if resume else 0}
        return Record(config.model, config.to_dict(), metrics, origin | earlier, history, arrays)

    devices.warn_of_an_unused_gpu()
    device = f"{len(mirrors)} × {devices.name()}, mirrored" if mirrors else devices.name()
    execution = {"threads": threads, "device": device, "xla": xla, **devices.arithmetic()}
    if names := [type(each).__name__ for each in callbacks if not isinstance(each, ProgressBar)]:
        execution["callbacks"] = names  # They can change the result, and the config has none.
    return folder.complete(config, dataset, execution, compute)
