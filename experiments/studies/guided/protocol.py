"""The runs that test our guided preset, and the published figures beside them."""

from typing import Any, NamedTuple

from cvl import CVLConfig
from cvl.config import KMeansConfig
from experiments.studies.plan import Run, Study

SEEDS, ABLATION_SEEDS = range(5), range(3)


class Trial(NamedTuple):
    """The preset's runs on one set of images, and k-means on their pixels."""

    runs: list[Run]
    kmeans: Run


class Published(NamedTuple):
    method: str
    mnist: str
    fashion: str
    protocol: str
    checked_in: str


def _runs(label: str, seeds: range, **settings: Any) -> list[Run]:
    settings.setdefault("tsne_images", 0)
    return [Run(label, CVLConfig(preset="guided", seed=seed, **settings)) for seed in seeds]


def _trial(suffix: str, seeds: range, tsne_images: int = 0, **data: Any) -> Trial:
    return Trial(
        _runs(f"guided{suffix}", seeds, tsne_images=tsne_images, **data),
        Run(f"kmeans{suffix}", KMeansConfig(kmeans_starts=10, tsne_images=0, **data)),
    )


MNIST = _trial("", SEEDS, tsne_images=2000)
FASHION = _trial("", SEEDS, dataset="fashion_mnist")
# Inverting and transposing keep every distance between images, and so the result of k-means.
INVERTED = Trial(_runs("guided", range(1), dataset="mnist_inverted_transposed"), MNIST.kmeans)
FEW = _trial("_500", range(1), train_size=500)
TINTED = _trial("_10000", range(1), dataset="mnist_tinted", train_size=10_000, test_size=5000)
TRIALS = (MNIST, FASHION, INVERTED, FEW, TINTED)

ABLATION_IMAGES = 20_000  # A third of MNIST, since the ablations are most of the study's runs.
_PAPERS_LOSSES = ("reconstruction", "activation", "clustering", "similarity")
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "guided": ("The preset", {}),
    "plain_head": ("with a plain convolutional head", {"head": "plain"}),
    "cvl_losses": (
        "with CVL's four losses and boosting",
        {"boosting": True, **{f"lambda_{name}": 1.0 for name in _PAPERS_LOSSES}},
    ),
    "no_gradients": ("with pixels in place of gradients", {"graph_features": "pixels"}),
    "no_merging": ("without cutting finer and merging", {"parts_per_cluster": (1.0,)}),
    "no_vote": ("without the vote", {"partitions": 1}),
    "no_warps": ("without warps", {"warp": 0.0}),
    "no_reconstruction": ("without the reconstruction loss", {"lambda_reconstruction": 0.0}),
}

PUBLISHED = (
    Published(
        "IIC (Ji et al., 2019)",
        "98.4 mean, 99.2 best",
        "–",
        "The mean of one run's five heads, and its head with the lowest loss. It trains and "
        "scores on all 70,000 images, for up to 3,200 epochs",
        "The protocol in the authors' code. The figures as its issue tracker quotes the paper",
    ),
    Published(
        "Stacked Capsule Autoencoders (Kosiorek et al., 2019)",
        "98.7",
        "–",
        "The mean of five runs on 40×40 images. k-means on the capsules' presences gives clusters",
        "The figure in the paper's abstract. The protocol as the torch-scae project gives it",
    ),
    Published(
        "Selective Pseudo-label Clustering (Mahon and Lukasiewicz, 2021)",
        "99.2",
        "67.9",
        "An ensemble of 15 autoencoders. It trains and scores on all 70,000 images. Whether the "
        "figures are means or bests is unchecked",
        "The protocol in the authors' code. The figures as Papers with Code lists them",
    ),
    Published(
        "DEC (Xie et al., 2016), as DEC-keras runs it",
        "91",
        "61.8",
        "The mean of ten runs. It trains and scores on all 70,000 images",
        "That project's code and its table of results",
    ),
)


def ablation_runs(label: str) -> list[Run]:
    name = f"{label}_{ABLATION_IMAGES}"
    return _runs(name, ABLATION_SEEDS, train_size=ABLATION_IMAGES, **ABLATIONS[label][1])


def _cost(config: CVLConfig | KMeansConfig) -> float:
    images = config.train_size or 60_000
    if isinstance(config, KMeansConfig):
        return 5 + 3 * config.kmeans_starts * images / 60_000
    seen = config.epochs * images * config.passes(images)
    return 15 + 20 * (images / 60_000) ** 2 + 8 * seen / 60_000 + config.tsne_images / 150


STUDY = Study(
    name="guided",
    kinds=(CVLConfig, KMeansConfig),
    runs=(
        *(run for trial in TRIALS for run in (*trial.runs, trial.kmeans)),
        *(run for label in ABLATIONS for run in ablation_runs(label)),
    ),
    quick={"seed": 0, "train_size": 10_000, "epochs": 2, "kmeans_starts": 2},
    cost=_cost,
    keeps=lambda run: ("labels", "class_names", "clusters", "prototype_images", "tsne"),
    ships={"mnist-guided": MNIST.runs},
)
