"""One run: load, fit, evaluate, record."""

import logging
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path

import joblib

from common.backend import devices
from common.config import Config, Execution, TrainingConfig
from common.data import readers
from common.data.images import Dataset
from common.errors import ConfigError
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.training import run as training

log = logging.getLogger(__name__)


def imported(name: str | None, flag: str = "model_fn") -> Callable | None:
    """What a flag names as module:function, here or installed. No stored name may come here."""
    if not name:
        return None
    devices.tensorflow()
    if str(Path.cwd()) not in sys.path:  # A console script does not look there.
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(flag, f"cannot be imported: {error}") from error


def dataset_of(config: Config, execution: Execution) -> Dataset:
    found = readers.find(config := config.resolved(), execution.data_dir)
    model_fn = imported(getattr(config, "model_fn", None))
    return training.dataset_of(found, config, execution.limits, model_fn)


def _kmeans(config: Config, dataset: Dataset, folder: RunFolder, threads: int) -> Record:
    from cvl.evaluation import kmeans

    def compute(origin: dict) -> Record:
        metrics, arrays = kmeans.evaluate(config, dataset)  # type: ignore[arg-type]
        return Record(config.model, config.to_dict(), metrics, origin, [], arrays)

    return training.record(config, dataset, folder, {"threads": threads, "device": "CPU"}, compute)


def run(
    config: Config,
    execution: Execution,
    path: Path,
    svm: Path | None = None,
    cores: int | None = None,
    compiled: str | None = None,
    classifier: Path | None = None,
) -> Record:
    """Finishes the run in the folder `path`, or begins it there.

    Threads and compilation move the last bits of a result, so a resumed run keeps those it began
    with, unless `execution` sets them. A new one takes `cores` threads, or all there are. `svm`
    names a stored classifier, which adds F1 to the scores of B-Caps. Runs that are given the same
    `compiled` folder compile a step only once between them. A run of the generation study needs
    its `classifier`.
    """
    folder = RunFolder(path)
    config = folder.check(config).resolved()
    if folder.finished and not folder.lacks_views:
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
    from bcaps.evaluation.svm import SVM
    from common.views import run as views
    from cvl.evaluation import scores

    model_fn = imported(config.model_fn)
    more: dict = {"svm": SVM.read(svm)} if svm else {"classifier": classifier} if classifier else {}
    record = training.train(
        config, dataset, folder, threads, model_fn, execution.xla, mirrors, **more
    )
    if empty := scores.empty_clusters(record.metrics.get("cluster_sizes", ())):
        log.warning("%s", empty)
    views.write(folder, config, dataset, model_fn)
    return record
