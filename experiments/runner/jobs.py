"""The pieces of work that a study lacks: its runs, and the classifiers that score them."""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bcaps.config import BCapsConfig
from common import data
from common.backend import devices
from common.config import Config, Execution
from common.errors import ConfigError
from common.runs.folder import RunFolder
from experiments import console
from experiments.runner import processes
from experiments.studies.folder import RunsFolder
from experiments.studies.generation.protocol import NEIGHBOURS, ScoredConfig

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    config: Config
    execution: Execution
    path: Path
    log: Path
    cost: float
    svm: Path | None = None
    classifier: Path | None = None
    needs: str | None = None
    data_bytes: int = 0
    compiled: str | None = None  # A private folder on the machine that runs it.

    def execute(self, cores: int) -> None:
        from experiments.run import run

        run(self.config, self.execution, self.path, self.svm, cores, self.compiled, self.classifier)

    def share_done(self) -> float:
        return min(1, RunFolder(self.path).epochs_done() / getattr(self.config, "epochs", 1))


@dataclasses.dataclass(frozen=True)
class ScorerJob(Job):
    """Fits what scores the runs: the paper's SVM, or the generation study's classifier."""

    config: BCapsConfig

    def execute(self, cores: int) -> None:
        from bcaps.evaluation.svm import SVM

        if self.path.exists():
            return
        devices.configure(cores)
        train = data.load(self.config, self.execution.data_dir, self.execution.limits).train
        assert train.labels is not None
        self.path.parent.mkdir(exist_ok=True)
        if isinstance(self.config, ScoredConfig):
            from experiments.studies.generation import classifier

            classifier.fit(train, self.path)
        else:
            SVM.fit(train.flat(), train.labels, *self.config.svm_settings).write(self.path)

    def share_done(self) -> float:
        return 0.0


@dataclasses.dataclass(frozen=True)
class _Facts:
    """What the plan needs to know of a data set, once its images are dropped."""

    digest: str
    images: int
    scored: int
    classes: int
    size: int  # In bytes.


def _facts(config: Config, execution: Execution) -> _Facts:
    """Runs in a process of its own, since TFDS and a model's size need TensorFlow.

    In the study's process, that would keep GPU memory from the runs.
    """
    from experiments import run

    console.log_to_stderr()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    dataset = run.dataset_of(config, execution)
    train, size = dataset.train, dataset.train.pixels.nbytes + dataset.test.pixels.nbytes
    classes = 0 if train.labels is None else len(np.unique(train.labels))
    return _Facts(dataset.digest, len(train), len(dataset.test), classes, size)


def _svm_job(config: BCapsConfig, execution: Execution, folder: RunsFolder, facts: _Facts) -> Job:
    name = "svm-{}-C{:g}-gamma{:g}".format(facts.digest[:12], *config.svm_settings)
    path, cost = folder.path / "svm" / f"{name}.npz", 240 * (facts.images / 60_000) ** 2
    return ScorerJob(name, config, execution, path, folder.log(name), cost)


def _classifier_job(
    config: ScoredConfig, execution: Execution, folder: RunsFolder, facts: _Facts
) -> Job:
    if facts.classes < 2 or min(facts.images, facts.scored) <= NEIGHBOURS:
        problem = f"must have labels, and over {NEIGHBOURS} images to train on and to score on"
        raise ConfigError("dataset", f"{problem}: this study compares a classifier's features")
    name = f"classifier-{facts.digest[:12]}"
    path = folder.path / "classifiers" / f"{name}.keras"
    return ScorerJob(name, config, execution, path, folder.log(name), 10 + facts.images / 3000)


def missing(
    configs: Mapping[str, Config],
    folder: RunsFolder,
    execution: Execution,
    cost: Callable[[Config], float],
) -> list[Job]:
    """Reads each data set once, so that bad data or a foreign run stops the study at its start."""
    scorers: dict[str, Job] = {}
    runs: list[Job] = []
    known: dict[Any, _Facts] = {}
    for name, config in configs.items():
        run = folder.run(name)
        config = run.check(config).resolved()
        if run.finished and not config.paths():
            continue
        key = data.key(config), *config.paths().items()
        facts = known[key] = known.get(key) or processes.call(_facts, config, execution)
        run.check_data(facts.digest)
        if run.finished:
            continue
        seconds = cost(dataclasses.replace(config, train_size=facts.images))
        job = Job(
            name, config, execution, run.path, folder.log(name), seconds, data_bytes=facts.size
        )
        if isinstance(config, ScoredConfig):
            judge = _classifier_job(config, execution, folder, facts)
            if not judge.path.exists():
                scorers[judge.name] = judge
            job = dataclasses.replace(job, classifier=judge.path, needs=judge.name)
        elif isinstance(config, BCapsConfig) and facts.classes > 1:
            svm = _svm_job(config, execution, folder, facts)
            if not svm.path.exists():
                scorers[svm.name] = svm
            job = dataclasses.replace(job, svm=svm.path, needs=svm.name)
        runs.append(job)
    log.info(
        "%d of %d runs are finished in %s", len(configs) - len(runs), len(configs), folder.path
    )
    return [*scorers.values(), *runs]
