"""The SVM of Section IV-E, which a study fits once for each data set to score F1."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from bcaps.config import BCapsConfig
from common.config import Config
from common.data.images import Images
from experiments.studies.plan import DataFacts, Scorer, ScoringModel


def _fit(config: BCapsConfig, train: Images, path: Path) -> None:
    from bcaps.evaluation.svm import SVM

    assert train.labels is not None
    SVM.fit(train.flat(), train.labels, *config.svm_settings).write(path)


def _attach(method: Any, path: Path) -> Any:
    from bcaps.evaluation.svm import SVM

    return dataclasses.replace(method, task=functools.partial(method.task, svm=SVM.read(path)))


def svm(config: Config, facts: DataFacts) -> Scorer | None:
    """Returns the scorer for a run of B-Caps on labelled images."""
    if not isinstance(config, BCapsConfig) or facts.classes < 2:
        return None
    name = "svm-{}-C{:g}-gamma{:g}".format(facts.digest[:12], *config.svm_settings)
    cost = 240 * (facts.train_images / 60_000) ** 2
    return Scorer(_attach, ScoringModel(f"svm/{name}.npz", cost, _fit))
