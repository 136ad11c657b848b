"""One run: load, fit, evaluate, record."""

import functools
import logging
from pathlib import Path
from typing import Any

import joblib

from bcaps.config import BCapsConfig
from common import data, devices, recording
from common.config import Config, Execution, TrainingConfig
from common.data.images import Dataset
from common.records import Record
from common.runs import RunFolder
from cvl.config import CVLConfig, KMeansConfig

log = logging.getLogger(__name__)


def _task(config: Config, dataset: Dataset, svm: Path | None, xla: bool) -> Any:
    if isinstance(config, CVLConfig):
        from cvl import presets

        return presets.task(config, dataset, xla)
    from bcaps.svm import SVM
    from bcaps.task import BCapsTask

    assert isinstance(config, BCapsConfig)
    return BCapsTask(config, dataset, xla, SVM.read(svm) if svm else None)


def _cluster(config: Config, dataset: Dataset, origin: dict) -> Record:
    from cvl import kmeans

    assert isinstance(config, KMeansConfig)
    metrics, arrays = kmeans.evaluate(config, dataset)
    return Record(config.model, config.to_dict(), metrics, origin, [], arrays)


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
    folder = RunFolder(path)
    folder.check(config)
    if folder.finished:
        if data.may_change(config):
            folder.check_data(data.load(config, execution.data_dir, execution.limits).digest)
        log.info("%s is already finished", path)
        return Record.read(path)
    if folder.config.exists():
        with folder.claim(config):  # Refuses a folder in use before any image is read.
            pass
    threads = execution.threads or folder.provenance().get("threads") or cores or joblib.cpu_count()
    devices.configure(threads)
    mirrors = devices.mirrored(execution.replicas) if execution.strategy == "mirrored" else None
    dataset = data.load(config, execution.data_dir, execution.limits)
    if isinstance(config, TrainingConfig):
        make_task = functools.partial(_task, config, dataset, svm)
        return recording.train(make_task, config, dataset, folder, threads, execution.xla, mirrors)
    how = {"threads": threads, "device": "CPU"}
    return recording.record(
        config, dataset, folder, how, functools.partial(_cluster, config, dataset)
    )
