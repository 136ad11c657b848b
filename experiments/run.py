"""One run: load, fit, evaluate, record."""

import importlib
import logging
import math
import time
from pathlib import Path
from typing import Any

import joblib

from bcaps.config import BCapsConfig
from common import data, devices, files, provenance
from common.checkpoints import Checkpoint
from common.config import Config, Execution, TrainingConfig
from common.data.images import Dataset
from common.records import Record
from common.runs import RunFolder
from cvl.config import CVLConfig, KMeansConfig

log = logging.getLogger(__name__)

XLA_STEPS = 1000  # From about this many steps, both models win back the time that XLA compiles.


def _task(config: Config, dataset: Dataset, xla: bool, svm: Path | None) -> Any:
    if isinstance(config, CVLConfig):
        from cvl.task import CVLTask

        return CVLTask(config, dataset, xla)
    from bcaps.svm import SVM
    from bcaps.task import BCapsTask

    assert isinstance(config, BCapsConfig)
    return BCapsTask(config, dataset, xla, SVM.read(svm) if svm else None)


def _write_figures(record: Record, folder: RunFolder) -> None:
    from common import plotting

    folder.figures.mkdir(exist_ok=True)
    for name, figure in importlib.import_module(f"{record.model}.figures").of_run(record).items():
        files.write_bytes(folder.figures / f"{name}.png", plotting.to_png(figure))


def _train(task: Any, folder: RunFolder, origin: dict, resume: Checkpoint | None) -> Record:
    from common import saving, training

    config, sizes = task.config, (len(task.data.train), len(task.data.test))
    how = f"{origin['device']}, {origin['threads']} threads, XLA {'on' if task.xla else 'off'}"
    log.info("Training %s on %d images, scoring on %d. Device: %s", config.model, *sizes, how)
    history = training.fit(task, folder, origin, resume)
    saving.save_model(task.model, folder.model)
    metrics, arrays = task.evaluate()
    metrics = {"loss": history[-1]["loss"], **metrics}
    record = Record(config.model, config.to_dict(), metrics, origin, history, arrays)
    _write_figures(record, folder)
    return record


def _cluster(config: KMeansConfig, dataset: Dataset, origin: dict) -> Record:
    from cvl import kmeans

    metrics, arrays = kmeans.evaluate(config, dataset)
    return Record(config.model, config.to_dict(), metrics, origin, [], arrays)


def _compiles(config: TrainingConfig, execution: Execution, images: int, began: dict) -> bool:
    if execution.xla is not None:
        return execution.xla
    return began.get("xla", config.epochs * math.ceil(images / config.batch_size) >= XLA_STEPS)


def run(
    config: Config,
    execution: Execution,
    path: Path,
    svm: Path | None = None,
    cores: int | None = None,
) -> Record:
    """Finishes the run in the folder `path`, or begins it there.

    Threads and compilation move the last bits of a result, so a resumed run keeps those it began
    with, unless `execution` sets them. A new one takes `cores` threads, or all there are. `svm`
    names a stored classifier, which adds F1 to the scores of B-Caps.
    """
    start, folder = time.perf_counter(), RunFolder(path)
    folder.check(config)
    if folder.finished:
        log.info("%s is already finished", path)
        return Record.read(path)
    began = folder.provenance()
    threads = execution.threads or began.get("threads") or cores or joblib.cpu_count()
    devices.configure(threads)
    dataset = data.load(config, execution.data_dir)
    folder.check_data(dataset.digest)

    with folder.claim(config):
        if folder.finished:  # By another process, while this one read the data.
            return Record.read(path)
        origin = provenance.describe(dataset, began) | {"threads": threads, "device": "CPU"}
        resume = Checkpoint.read(folder.checkpoint) if folder.checkpoint.exists() else None
        if isinstance(config, TrainingConfig):
            xla = _compiles(config, execution, len(dataset.train), began)
            origin |= {"xla": xla, "device": devices.name()}
            record = _train(_task(config, dataset, xla, svm), folder, origin, resume)
        else:
            assert isinstance(config, KMeansConfig)
            record = _cluster(config, dataset, origin)
        earlier = sum(row["seconds"] for row in resume.history) if resume else 0
        record.provenance["seconds"] = round(earlier + time.perf_counter() - start, 1)
        record.write(path)
    return record
