"""Each question with its runs, and the rule that decides it, which was fixed before the runs."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from bcaps import BCapsConfig
from common.config import ROUTINGS, Config
from cvl import CVLConfig
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.bcaps.protocol import BCAPS, VAE
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.plan import Run, Scorer, Study

# A short run has 1,000 steps, and a long one 9,380. The papers' runs have 23,450 (CVL) and 46,900.
SHORT: dict[str, Any] = {"train_size": 32_000, "test_size": 2000, "epochs": 4}
LONG: dict[str, Any] = {"train_size": None, "test_size": None, "epochs": 20}
LATENT_DIM = 10
PLANNED_SEEDS = 10  # Any further seed runs only with --extras.

Rows = Mapping[str, list[Run]]  # The runs of each row, by its title. The first is the baseline.


class Question(NamedTuple):
    question: str
    design: str
    rule: str
    panels: Mapping[str, Rows]  # Each has a table, and a part of the figure.
    study: Study


def _cvl(label: str, seeds: int, **settings: Any) -> list[Run]:
    configs = (CVLConfig(seed=seed, tsne_images=0, **LONG | settings) for seed in range(seeds))
    return [Run(f"cvl_{label}", config, extra=config.seed >= PLANNED_SEEDS) for config in configs]


def _bcaps(label: str, seeds: int, size: int = LATENT_DIM, **settings: Any) -> list[Run]:
    configs = (BCapsConfig(seed=seed, latent_dim=size, **SHORT | settings) for seed in range(seeds))
    return [Run(f"{label}-L{size}", config) for config in configs]


def _cost(config: Config) -> float:
    return (cvl_study if isinstance(config, CVLConfig) else bcaps_study).STUDY.cost(config)


def _study(name: str, panels: Mapping[str, Rows], **options: Any) -> Study:
    """Orders the runs by seed, so that an unfinished study has whole pairs."""
    runs = [run for rows in panels.values() for row in rows.values() for run in row]
    return Study(
        name,
        tuple(dict.fromkeys(type(run.config) for run in runs)),
        tuple(sorted(runs, key=lambda run: run.config.seed)),
        quick={"seed": 0, "train_size": 5120, "test_size": 500, "epochs": 2},
        cost=_cost,
        pages=False,
        defaults=bcaps_study.STUDY.defaults,
        **options,
    )


MIXER_SEEDS = 20
_MIXERS = {
    "CVL": {
        "no mixing": _cvl("unmixed", MIXER_SEEDS, alpha=(1.0,)),
        "CV sampling": _cvl("default", MIXER_SEEDS),
        "mixup": _cvl("mixup", MIXER_SEEDS, mixer="mixup"),
        "CutMix": _cvl("cutmix", MIXER_SEEDS, mixer="cutmix"),
    }
}
MIXERS = Question(
    "Does CV sampling help CVL?",
    "CVL trains on MNIST with CV sampling at α = (0.7, 0.3), with mixup, with CutMix, and with no "
    "mixing. The shares of mixup and CutMix are uniform, and the losses follow each sample's own.",
    "A mixer helps if the 95% interval of its gain over no mixing, in accuracy by activation, lies "
    "above zero. It harms if the interval lies below.",
    _MIXERS,
    _study("mixers", _MIXERS, until_format={3: SHORT}),
)

EM = "EM routing"
_TITLES = dict(
    zip(ROUTINGS, ("dynamic routing", EM, "variational routing", "self-attention"), strict=True)
)
_ROUTINGS = {
    "CVL": {
        title: _cvl("default" if name == "dynamic" else name, 5, routing=name)
        for name, title in _TITLES.items()
    },
    "B-Caps": {
        title: _bcaps(f"bcaps_{name}", 5, routing=name, **LONG) for name, title in _TITLES.items()
    },
}
ROUTING = Question(
    "Does the routing matter?",
    "Each model trains on MNIST with each routing in all its capsule layers. Its network, its "
    "initialisation and its other settings stay those that were chosen for dynamic routing. B-Caps "
    "has L = 10. Variational routing is the Gaussian-Wishart routing that its paper proposes.",
    "The routing matters in a model if the 95% interval of some routing's difference from dynamic "
    "routing excludes zero.",
    _ROUTINGS,
    _study("routings", _ROUTINGS, reuses="mixers", until_format={3: SHORT}),
)

_STANDARD: dict[str, Any] = {"sampling": "standard_normal"}
_DEEP: dict[str, Any] = {"encoder": "convolutional", "batch_size": 128}  # As the shallow one's.
DEEP, DEEP_STANDARD = "deep, batch statistics", "deep, N(0, 1)"
DEEP_STANDARD_STD, DEEP_VAE = "deep, N(0, 1), σ as a standard deviation", "deep VAE, N(0, 1)"
DEEP_WISHART = "deep, N(0, 1), variational routing"
_DEPTH = {
    "B-Caps": {
        DEEP: _bcaps("deep", 3, **_DEEP),
        DEEP_STANDARD: _bcaps("deep_standard", 3, **_DEEP, **_STANDARD),
        "deep, N(0.5, 0.5)": _bcaps("deep_shifted", 3, **_DEEP, sampling="shifted_normal"),
        DEEP_STANDARD_STD: _bcaps("deep_standard_std", 3, **_DEEP, **_STANDARD, sigma="std"),
        DEEP_WISHART: _bcaps("deep_wishart", 3, **_DEEP, **_STANDARD, routing="variational"),
        DEEP_VAE: _bcaps("deep_vae", 3, encoder="convolutional_vae", batch_size=128),
        "shallow, batch statistics": _bcaps("bcaps_dynamic", 3),
        "shallow, N(0, 1)": _bcaps("bcaps_standard", 3, **_STANDARD),
    }
}
DEPTH = Question(
    "Can a deeper B-Caps use standard noise?",
    "The convolutional encoder, which has a convolution and three layers of capsules, trains on "
    "MNIST at L = 10 under each noise. Beside it stand a convolutional VAE of the same size, and "
    "the paper's shallow encoder. The paper supposes that Gaussian-Wishart capsules will allow "
    "standard noise, so one row has variational routing. σ is a log-variance unless a row says "
    "otherwise. The first seed's test error guided the last layer of the decoder.",
    "It can if N(0, 1) gives an error that is at most 0.003 above that of the batch's statistics, "
    "over the whole 95% interval. It cannot if the whole interval lies above that margin.",
    _DEPTH,
    _study("depth", _DEPTH),
)


def _with_attacks(method: Any) -> Any:
    from experiments.studies.questions.attacked import AttackedTask

    return dataclasses.replace(method, task=AttackedTask)


JUDGED_STRENGTH = 0.1
_ROBUSTNESS = {
    title: {
        name: [run._replace(extra=False) for run in model.seeds(LATENT_DIM, dataset)]
        for name, model in (("VAE", VAE), ("B-Caps", BCAPS))
    }
    for title, dataset in (("MNIST", bcaps_study.MNIST), ("Fashion-MNIST", bcaps_study.FASHION))
}
ROBUSTNESS = Question(
    "Is B-Caps more robust than the VAE?",
    "The protocol's models at L = 10 meet Gaussian noise, FGSM without a random start, and PGD, on "
    "1,000 test images. The error is that between the clean image and the reconstruction of the "
    "disturbed one, from the expected z.",
    "B-Caps is more robust if PGD of strength 0.1 raises its error by less than it raises the "
    "VAE's, over the whole 95% interval. It is less robust if the interval lies on the other side.",
    _ROBUSTNESS,
    _study("robustness", _ROBUSTNESS, reuses="bcaps", scorer=lambda *_: Scorer(_with_attacks)),
)

_BATCH_NORM = {
    f"L = {size}": {
        "without batch norm": _bcaps("bcaps_unnormalised", 5, size, batch_norm="none"),
        "with batch norm": _bcaps("bcaps_dynamic", 5, size),
    }
    for size in (2, LATENT_DIM)
}
BATCH_NORM = Question(
    "Does batch normalisation speed up B-Caps?",
    "B-Caps trains on MNIST with and without the batch normalisation between its capsule layers. "
    "The decoder keeps its own.",
    "It speeds up learning if the test error, averaged over the epochs, is lower with it, over the "
    "whole 95% interval. It slows learning if the interval lies on the other side.",
    _BATCH_NORM,
    _study("normalisation", _BATCH_NORM, reuses="depth"),
)

QUESTIONS = {each.study.name: each for each in (MIXERS, ROUTING, DEPTH, ROBUSTNESS, BATCH_NORM)}
