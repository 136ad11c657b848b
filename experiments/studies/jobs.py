"""Lists the jobs that a study of image models still lacks: its runs, and what scores them."""

import dataclasses
import functools
import logging
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common import data, files
from common.backend import devices
from common.config import Config, Execution
from common.errors import UserError
from common.runs.folder import RunFolder
from experiments import console, run
from experiments.runner import Job, processes
from experiments.studies.folder import RunsFolder
from experiments.studies.plan import DataFacts, ScoringModel, Study

log = logging.getLogger(__name__)


def _facts(config: Config, execution: Execution) -> DataFacts:
    """Reads a data set. It runs in a process of its own, which keeps TensorFlow off the GPUs."""
    console.log_to_stderr()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    dataset = run.dataset_of(config, execution)
    train, size = dataset.train, dataset.train.pixels.nbytes + dataset.test.pixels.nbytes
    classes = 0 if train.labels is None else len(np.unique(train.labels))
    return DataFacts(dataset.digest, len(train), len(dataset.test), classes, size)


def _fit_scoring_model(
    model: ScoringModel, path: Path, config: Config, execution: Execution, cores: int, _: str | None
) -> None:
    if not path.exists():
        devices.configure(cores)
        path.parent.mkdir(exist_ok=True)
        model.fit(config, data.load(config, execution.data_dir, execution.limits).train, path)


def _reuse_training(config: Config, target: RunFolder, donors: RunsFolder) -> None:
    """Starts a run from the last checkpoint of another study's finished run of the same config."""
    for donor in map(RunFolder, donors.path.glob("runs/*/")):
        if donor.finished and donor.checkpoint.exists():
            try:
                resolved = donor.check(config)
            except UserError:
                continue
            with target.claim(resolved), files.replacing(target.checkpoint) as partial:
                shutil.copyfile(donor.checkpoint, partial)
            log.info("%s reuses the training of %s", target.path.name, donor.path)
            return


def _train(
    config: Config,
    execution: Execution,
    folder: RunFolder,
    donors: RunsFolder | None,
    scored: Any,
    cores: int,
    compiled: str | None,
) -> None:
    if donors and not folder.begun and not config.paths():
        _reuse_training(config, folder, donors)
    run.run(config, execution, folder.path, cores, compiled, scored)


def missing(
    configs: Mapping[str, Config], folder: RunsFolder, execution: Execution, study: Study
) -> list[Job]:
    """Reads each data set once, so that bad data or a foreign run stops the study at its start."""
    shown, folder = folder.path, type(folder)(folder.path.absolute())
    donors = RunsFolder(folder.path.with_name(study.reuses)) if study.reuses else None
    if execution.pages is None:
        execution = dataclasses.replace(execution, pages=study.pages)
    scorers: dict[str, Job] = {}
    runs: list[Job] = []
    known: dict[Any, DataFacts] = {}
    for name, config in configs.items():
        target = folder.run(name)
        if not (target.finished and folder.fixes_configs):
            config = target.check(config).resolved()
        is_done = target.finished and not (execution.pages and target.lacks_views)
        if is_done and not config.paths():
            continue
        key = data.key(config), *config.paths().items()
        facts = known[key] = known.get(key) or processes.call(_facts, config, execution)
        target.check_data(facts.digest)
        if is_done:
            continue
        scored, model = study.scorer(config, facts) or (None, None)
        if scored and model:
            path = folder.path / model.file
            scored = functools.partial(scored, path=path)
            if not path.exists():
                fit = functools.partial(_fit_scoring_model, model, path, config, execution)
                scorers[model.name] = Job(
                    model.name, fit, folder.log(model.name), model.cost, is_preparation=True
                )
        runs.append(
            Job(
                name,
                functools.partial(_train, config, execution, target, donors, scored),
                folder.log(name),
                study.cost(dataclasses.replace(config, train_size=facts.train_images)),
                needs=(model.name,) if model else (),
                trains=hasattr(config, "epochs"),
                mirrored=execution.strategy == "mirrored",
                data_bytes=facts.bytes,
                run=target,
                epochs=getattr(config, "epochs", 1),
            )
        )
    log.info("%d of %d runs are finished in %s", len(configs) - len(runs), len(configs), shown)
    return [*scorers.values(), *runs]
