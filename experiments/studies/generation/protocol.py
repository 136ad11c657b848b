"""Three models at L = 10, each on two data sets with three seeds. It is in neither paper."""

from typing import NamedTuple

from bcaps import BCapsConfig
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.bcaps.protocol import BCAPS, DATASETS, DENSE_PLAIN, SEEDS, VAE, Model
from experiments.studies.generation import scorer
from experiments.studies.plan import Run, Study

LATENT_DIM = 10


class Generator(NamedTuple):
    """A model, and where its z comes from: "density" or "prior". Both share its runs."""

    title: str
    model: Model
    source: str

    def runs(self, dataset: str) -> list[Run]:
        settings = {**self.model.settings, "latent_dim": LATENT_DIM}
        configs = (BCapsConfig(dataset=dataset, seed=seed, **settings) for seed in SEEDS)
        return [Run(self.model.label, config) for config in configs]


CAPSULES = Generator("B-Caps (density)", BCAPS, "density")
VAE_PRIOR = Generator("VAE (prior)", VAE, "prior")
VAE_DENSITY = Generator("VAE (density)", VAE, "density")
PLAIN = Generator("Plain autoencoder (density)", DENSE_PLAIN, "density")
GENERATORS = (CAPSULES, VAE_PRIOR, VAE_DENSITY, PLAIN, Generator("B-Caps (prior)", BCAPS, "prior"))
# Which is claimed to beat which.
PAIRS = (
    *((CAPSULES, other) for other in (VAE_PRIOR, VAE_DENSITY, PLAIN)),
    (VAE_DENSITY, VAE_PRIOR),
)

STUDY = Study(
    name="generation",
    kinds=(BCapsConfig,),
    runs=tuple(
        each.runs(dataset)[seed]
        for seed in SEEDS
        for dataset in DATASETS
        for each in (CAPSULES, VAE_DENSITY, PLAIN)
    ),
    quick={"seed": 0, "train_size": 10_000, "test_size": 2000, "epochs": 3},
    cost=bcaps_study.STUDY.cost,
    scorer=scorer.classifier,
    reuses=bcaps_study.STUDY.name,
    defaults=bcaps_study.STUDY.defaults,
    keeps=lambda run: ("samples_density", "samples_prior"),
)
