"""Studies of made-up records, whose scores are known beforehand."""

import dataclasses

import numpy as np

from bcaps.evaluation import metrics as bcaps_scores
from bcaps.evaluation.svm import SVM
from common.runs import provenance
from common.runs.record import Record
from cvl import CVLConfig
from cvl.config import KMeansConfig
from cvl.evaluation import kmeans
from cvl.evaluation import metrics as cvl_scores
from cvl.prototypes import Assignment
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.folder import StudyFolder
from tests.helpers import dataset

DATA = dataset(100, classes=10)
ORIGIN = provenance.describe(DATA, {}) | {"commit": "a" * 40, "dirty": False}
ORIGIN |= {"threads": 1, "device": "CPU", "seconds": 1.0}


def cvl_record(config, random):
    if isinstance(config, KMeansConfig):
        small = dataclasses.replace(config, kmeans_starts=1, tsne_images=0)
        return *kmeans.evaluate(small, DATA), []
    found = Assignment.of([random.random((100, 10, 12))], "activation")
    metrics, arrays = cvl_scores.evaluate(
        CVLConfig(tsne_images=0), DATA, found, found.clusters, lambda v: np.zeros((len(v), 8, 8, 1))
    )
    # The run with the lowest loss is the least accurate, and each ablation costs 10 points.
    accuracy = 0.5 + config.seed / 100 - (config.epochs == cvl_study.ABLATION_EPOCHS) / 10
    accuracy -= (config.transform_std == 0.1) / 20  # Random initialisation costs 5.
    scores = {f"accuracy_{rule}": accuracy for rule in cvl_study.RULES}
    row = {f"{name}_{i}": 0.1 for name in ("boost_logit", "mean_rank") for i in range(10)}
    row |= {f"test_{name}": value for name, value in scores.items()}
    history = [{"epoch": epoch + 1, **row} for epoch in range(config.epochs)]
    if config.boost_tolerance > 1:  # One capsule wins everything.
        metrics["cluster_sizes"] = [100] + [0] * 9
    return metrics | scores | {"loss": 20.0 + config.seed}, arrays, history


def guided_record(config, random):
    metrics, arrays, history = cvl_record(config, random)
    if isinstance(config, CVLConfig):
        accuracy = 0.985 + config.seed / 500 - (not config.warp) / 10
        accuracy -= 0.4 * (config.dataset == "fashion_mnist")
        accuracy += (config.head == "plain") * (config.seed - 1) / 100
        metrics |= {"accuracy_activation": accuracy, "train_accuracy_partition": 0.9}
    return metrics, arrays, history


def bcaps_record(config, random):
    svm = SVM.fit(DATA.train.flat(), DATA.train.labels, 1, 0.01)
    noisy = DATA.test.flat() + random.normal(
        0, 0.1 if config.encoder == "capsule" else 0.2, (100, 64)
    )
    decoded = bcaps_scores.Reconstructed(
        random.random((100, 2)), noisy.reshape(-1, 8, 8, 1), None, None
    )
    metrics, arrays = bcaps_scores.evaluate(config, DATA, decoded, decoded, svm)
    return metrics | {"loss": 1.0, "encoder_parameters": 405_000}, arrays, [{"epoch": 1}]


MAKERS = {"cvl": cvl_record, "bcaps": bcaps_record, "guided": guided_record}


def fill(path, plan, extras=True, commits=(), dirty=False):
    folder, random = StudyFolder(path), np.random.default_rng(0)
    with folder.claim(plan):
        for name, config in plan.configs(extras).items():
            made = MAKERS[plan.study.name](config, random)
            origin = ORIGIN | {"dirty": dirty} | ({"commit": "b" * 40} if name in commits else {})
            folder.run(name).path.mkdir(parents=True)
            Record(config.model, config.to_dict(), made[0], origin, made[2], made[1]).write(
                folder.run(name).path
            )
    return folder
