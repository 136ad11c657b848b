"""The protocol of B-Caps (Section IV), our added runs, and the paper's numbers."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bcaps.config import BCapsConfig
from experiments.studies.bcaps import scorer
from experiments.studies.plan import Run, Study

MNIST, FASHION = DATASETS = ("mnist", "fashion_mnist")
SEEDS = range(3)  # The paper has one run of each model. Seeds 1 and 2 are ours.
SIZES = range(2, 11)  # L in Figs. 4 to 8.
EVEN_SIZES = SIZES[::2]  # L in Table II and Fig. 9.
# A claim about a curve is judged at three sizes of its range, each with every seed.
BEYOND_4, FROM_3, LOW, AGAINST_WIDE = (5, 6, 10), (3, 5, 10), (2, 3, 4), (4, 6, 10)


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    label: str
    title: str
    settings: Mapping[str, Any]
    extra: bool = False

    def run(self, size: int = 2, dataset: str = MNIST, seed: int = 0) -> Run:
        config = BCapsConfig(latent_dim=size, dataset=dataset, seed=seed, **self.settings)
        return Run(f"{self.label}-L{size}", config, self.extra or seed > 0)

    def seeds(self, size: int = 2, dataset: str = MNIST) -> list[Run]:
        return [self.run(size, dataset, seed) for seed in SEEDS]


def _capsules(count: int, size: int) -> Model:
    settings = {"num_capsules": count, "capsule_dim": size}
    return Model(f"bcaps_{count}_{size}", f"B-Caps {{{count}, {size}}}", settings)


def _sampling(title: str, sampling: str, sigma: str) -> Model:
    return Model(f"{sampling}_{sigma}", title, {"sampling": sampling, "sigma": sigma})


VAE = Model("vae_512", "VAE-512", {"encoder": "dense"})
WIDE_VAE = Model("vae_1024", "VAE-1024", {"encoder": "dense", "hidden_units": 1024})
BCAPS, BCAPS_16, BCAPS_32 = (_capsules(count, 64) for count in (8, 16, 32))
LONG_8, LONG_16 = (_capsules(count, 128) for count in (8, 16))


class Quality(NamedTuple):
    """Means and standard deviations over the test images."""

    ssim_paper: float
    ssim_paper_std: float
    mse: float
    mse_std: float


TABLE_I = {
    VAE: Quality(0.555, 0.154, 0.041, 0.019),
    BCAPS: Quality(0.541, 0.144, 0.043, 0.020),
    BCAPS_16: Quality(0.580, 0.133, 0.040, 0.017),
    BCAPS_32: Quality(0.573, 0.147, 0.041, 0.019),
    LONG_8: Quality(0.529, 0.152, 0.046, 0.020),
    LONG_16: Quality(0.577, 0.129, 0.040, 0.018),
}


def _under(reading: str, model: Model) -> Model:
    settings = {**model.settings, "reading": reading}
    return Model(f"{model.label}_{reading}", model.title, settings, extra=True)


# Ours: Table I's capsule rows under each reading. The default's share the folders of Table I.
CAPSULE_ROWS = [model for model in TABLE_I if model is not VAE]
READINGS = {
    "the authors' code": [_under("code", model) for model in CAPSULE_ROWS],
    "the paper's prose": [_under("prose", model) for model in CAPSULE_ROWS],
    "our mixed reading": [_under("mixed", model) for model in CAPSULE_ROWS],
}
MIXED = dataclasses.replace(_under("mixed", BCAPS), title="B-Caps {8, 64}, our mixed reading")
TABLE_II = {  # Trainable parameters of the encoder at EVEN_SIZES, as printed.
    VAE: ("405K", "407K", "409K", "411K", "413K"),
    WIDE_VAE: ("810K", "814K", "818K", "822K", "826K"),
    BCAPS: ("532K", "663K", "794K", "925K", "1.05M"),
}

# Fig. 2 under both readings of σ: standard noise, shifted noise, and noise that follows the data.
SAMPLINGS = {
    "std": (
        _sampling("N(0, 1)", "standard_normal", "std"),
        _sampling("N(0.5, 0.5)", "shifted_normal", "std"),
        dataclasses.replace(MIXED, title="N(μ, σ), Eq. 4", extra=False),
    ),
    "log_variance": (
        _sampling("N(0, 1)", "standard_normal", "log_variance"),
        _sampling("N(0.5, 0.5)", "shifted_normal", "log_variance"),
        dataclasses.replace(_under("code", BCAPS), title="batch statistics", extra=False),
    ),
}

# Ours: is the gain at L = 10 owed to the capsules, or to the little noise that B-Caps adds?
_PLAIN = {"sampling": "none", "kl_weight": 0.0}
DENSE_EQ_4 = Model(
    "dense_data_driven",
    "dense, with the sampling and the loss of our mixed reading",
    {"encoder": "dense", "sampling": "data_driven", "sigma": "std"},
    extra=True,
)
CAPSULE_PLAIN = Model("capsule_plain", "capsule, no noise and no KL", _PLAIN, extra=True)
DENSE_PLAIN = Model(
    "dense_plain", "dense, no noise and no KL", {"encoder": "dense", **_PLAIN}, extra=True
)
DENSE_CODE = Model(
    "dense_batch_statistics",
    "dense, with the sampling and the loss of B-Caps",
    {"encoder": "dense", "sampling": "batch_statistics", "sigma": "log_variance"},
    extra=True,
)
CONTROLS = (BCAPS, DENSE_CODE, MIXED, DENSE_EQ_4, CAPSULE_PLAIN, DENSE_PLAIN)


def _on_curves() -> Iterator[tuple[Model, str, int]]:
    for dataset in DATASETS:
        sizes = sorted({2, *BEYOND_4, *FROM_3, *(LOW if dataset == FASHION else ())})
        yield from ((model, dataset, size) for size in sizes for model in (BCAPS, VAE))
        yield from ((model, dataset, size) for size in AGAINST_WIDE for model in (BCAPS, WIDE_VAE))


def _kept_arrays(run: Run) -> list[str]:
    """Returns the arrays that the report needs. Its reconstructions are those of the first seed."""
    kept = ["class_names", "example_names"]
    if run.config.seed == 0:
        kept += ["originals", "reconstructions"]
    if run in (*VAE.seeds(), *BCAPS_16.seeds()):  # The runs behind Fig. 3 and its verdict.
        kept += ["latent_map", "labels"]
    return kept


def _cost(config: BCapsConfig) -> float:
    step = 20 if config.is_convolutional else 4 + config.hidden_units / 170
    if config.encoder == "capsule":
        step = 4 + config.num_capsules * config.capsule_dim / 512 * (3 + config.latent_dim * 0.7)
    return 8 + step * config.epochs * (config.train_size or 60_000) / 128_000


STUDY = Study(
    name="bcaps",
    kinds=(BCapsConfig,),
    runs=(
        *(model.run() for model in TABLE_I),
        *(run for model in TABLE_I for run in model.seeds()),
        *(m.run(size, data) for data in DATASETS for size in SIZES for m in (BCAPS, VAE)),
        *(model.run() for models in SAMPLINGS.values() for model in models),
        *(WIDE_VAE.run(size, data) for data in DATASETS for size in EVEN_SIZES),
        *(run for model in CONTROLS for run in model.seeds(10)),
        *(run for data in DATASETS for model in (BCAPS, VAE) for run in model.seeds(10, data)),
        *(run for models in READINGS.values() for model in models for run in model.seeds()),
        *(run for models in SAMPLINGS.values() for model in models for run in model.seeds()),
        *(run for model, data, size in _on_curves() for run in model.seeds(size, data)),
    ),
    quick={"seed": 0, "train_size": 10_000, "test_size": 2000, "epochs": 4},
    cost=_cost,
    scorer=scorer.svm,
    defaults={"final_statistics": False},  # The authors' code scores with its moving averages.
    keeps=_kept_arrays,
    ships={MNIST: [BCAPS.run(2, MNIST)], FASHION: [BCAPS.run(10, FASHION)]},
)
