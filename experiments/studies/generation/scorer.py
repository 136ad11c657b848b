"""The classifier in whose features this study compares samples with test images."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from common.config import Config
from common.data.images import Images
from common.errors import ConfigError
from experiments.studies.generation.measures import NEIGHBOURS
from experiments.studies.plan import DataFacts, Scorer, ScoringModel


def _fit(config: Config, train: Images, path: Path) -> None:
    from experiments.studies.generation import classifier

    classifier.fit(train, path)


def _attach(method: Any, path: Path) -> Any:
    from experiments.studies.generation.task import ScoredTask

    return dataclasses.replace(method, task=functools.partial(ScoredTask, classifier=path))


def classifier(config: Config, facts: DataFacts) -> Scorer:
    if facts.classes < 2 or min(facts.train_images, facts.test_images) <= NEIGHBOURS:
        problem = f"must have labels, and over {NEIGHBOURS} images to train on and to score on"
        raise ConfigError("dataset", f"{problem}: this study compares a classifier's features")
    file = f"classifiers/classifier-{facts.digest[:12]}.keras"
    return Scorer(_attach, ScoringModel(file, 10 + facts.train_images / 3000, _fit))
