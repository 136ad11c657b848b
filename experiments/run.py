"""One run: load, fit, evaluate, record."""

import dataclasses
import logging
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib

from common import backend, data
from common.backend import devices
from common.config import Config, Execution, TrainingConfig
from common.data import readers
from common.data.images import Dataset
from common.errors import ConfigError
from common.runs.folder import RunFolder
from common.runs.record import Record

log = logging.getLogger(__name__)


def imported(name: str | None, flag: str = "model_fn") -> Callable | None:
    """Imports what a flag names as module:function. Never pass it a name from a stored file."""
    if not name:
        return None
    backend.current()
    if str(Path.cwd()) not in sys.path:  # A console script does not look there.
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(flag, f"cannot be imported: {error}") from error


def method_of(config: TrainingConfig) -> Any:
    """Returns the `Method` that trains this config. It imports the back end."""
    backend.current()
    import bcaps.methods
    import cvl.methods

    method = bcaps.methods.WITH_DENSITY
    if isinstance(config, cvl.CVLConfig):
        method = cvl.methods.BY_PRESET[config.preset]
    return dataclasses.replace(method, model_fn=imported(config.model_fn))


def dataset_of(config: Config, execution: Execution) -> Dataset:
    source = readers.find(config := config.resolved(), execution.data_dir)
    if not isinstance(config, TrainingConfig):
        return data.split(source, config, execution.limits)
    method = method_of(config)
    from common.training import run as training

    return training.dataset_of(method, config, source, execution.limits)


def _kmeans(config: Config, dataset: Dataset, folder: RunFolder, threads: int) -> Record:
    from cvl.evaluation import kmeans

    def compute(origin: dict) -> Record:
        metrics, arrays = kmeans.evaluate(config, dataset)  # type: ignore[arg-type]
        return Record(config.model, config.to_dict(), metrics, origin, [], arrays)

    return folder.complete(config, dataset, {"threads": threads, "device": "CPU"}, compute)


def run(
    config: Config,
    execution: Execution,
    path: Path,
    cores: int | None = None,
    compiled: str | None = None,
    scored: Callable | None = None,
) -> Record:
    """Finishes the run in the folder `path`, or begins it there.

    Threads and compilation move the last bits of a result, so a resumed run keeps those it began
    with, unless `execution` sets them. A new one takes `cores` threads, or all there are. Runs
    that are given the same `compiled` folder compile a step only once between them. `scored` maps
    the run's `Method` to one that adds a study's own scores.
    """
    folder = RunFolder(path)
    config = folder.check(config).resolved()
    has_pages = execution.pages is not False
    if folder.finished and not (has_pages and folder.lacks_views):
        if config.paths():
            folder.check_data(dataset_of(config, execution).digest)
        log.info("%s is already finished", path)
        return Record.read(path)
    if folder.begun:
        with folder.claim(config):  # Refuses a folder in use before any image is read.
            pass
    threads = execution.threads or folder.provenance().get("threads") or cores or joblib.cpu_count()
    devices.configure(threads)
    if compiled:
        devices.share_compilations(f"{compiled}/xla-{threads}-threads")
    mirrors = devices.mirrored(execution.replicas) if execution.strategy == "mirrored" else None
    dataset = dataset_of(config, execution)
    if not isinstance(config, TrainingConfig):
        return _kmeans(config, dataset, folder, threads)
    from common.training import run as training
    from common.views import run as views
    from cvl.evaluation import scores

    method = scored(method_of(config)) if scored else method_of(config)
    record = training.train(method, config, dataset, folder, threads, execution.xla, mirrors)
    if empty := scores.empty_clusters(record.metrics.get("cluster_sizes", ())):
        log.warning("%s", empty)
    if has_pages:
        views.write(method, folder, dataset)
    return record
