"""CVL's protocol (Section IV), our ablations, and the paper's numbers. Accuracies are fractions."""

from typing import Any, NamedTuple

from cvl import CVLConfig
from cvl.config import PRINTED, KMeansConfig
from experiments.studies.plan import Pin, Run, Study

SEEDS = range(5)
RULES = ("activation", "reconstruction")
HEADLINE = (0.7, 0.3)  # The α of Table 1 and of every figure.
THIRDS = (0.33, 0.33, 0.33)


class Spread(NamedTuple):
    """Accuracy over five seeds. The best is that of the run with the lowest final loss."""

    best: float
    mean: float
    sd: float


MEASURES = ("ari", "homogeneity", "completeness", "v_measure", "accuracy", "vrc", "dbi")
TABLE_1 = {
    "CVL": dict(zip(MEASURES, (0.51, 0.62, 0.61, 0.61, 0.6383, 336, 3.10), strict=True)),
    "k-means": dict(zip(MEASURES, (0.37, 0.50, 0.49, 0.50, 0.5174, 391, 2.86), strict=True)),
    "Labels": {"vrc": 311, "dbi": 3.81},
}
TABLE_2: dict[tuple[float, ...], tuple[Spread, Spread]] = {  # In the order of RULES.
    (0.9, 0.1): (Spread(0.7258, 0.5794, 0.090), Spread(0.7112, 0.5684, 0.084)),
    HEADLINE: (Spread(0.6383, 0.5897, 0.036), Spread(0.6293, 0.5703, 0.040)),
    (0.5, 0.5): (Spread(0.5424, 0.4609, 0.053), Spread(0.5343, 0.4647, 0.053)),
    (0.5, 0.3, 0.2): (Spread(0.5096, 0.4992, 0.039), Spread(0.5308, 0.4975, 0.046)),
    THIRDS: (Spread(0.1135, 0.2795, 0.140), Spread(0.1324, 0.3242, 0.115)),
}
TABLE_3 = {
    "TAGnet-MML (Wang et al., 2015)": 0.6922,
    "DEC (Xie et al., 2016)": 0.8430,
    "DCN (Yang et al., 2017)": 0.8300,
    "DCEC (Guo et al., 2017)": 0.8529,
    "DEPICT (Dizaji et al., 2017)": 0.9630,
    "Dual autoencoder with deep spectral clustering (Yang et al., 2019)": 0.9800,
    "MMDC (Shiran et al., 2020)": 0.9910,
}

ABLATION_EPOCHS = 20
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no_activation": ("without the activation loss", {"lambda_activation": 0.0}),
    "no_clustering": ("without the clustering loss", {"lambda_clustering": 0.0}),
    "no_similarity": ("without the similarity loss", {"lambda_similarity": 0.0}),
    "no_boosting": ("without boosting", {"boosting": False}),
    "no_sampling": ("without CV sampling", {"alpha": (1.0,)}),
    "summed_clustering": ("Eq. 14 summed", {"clustering_reduction": "sum"}),
}

NO_FLOOR = {"prototype_floor": 0.0}  # Eq. 20 as it is printed.

# The state of the paper's worst run, in which one capsule wins every source. The start below enters
# it within the first epoch, unless boosting acts. No rank can leave a tolerance of ten targets.
RANDOM_START = {"reading": "default", "transform_std": 0.1, "capsule_reduction": "sum"}
PRONE = Pin("prone", RANDOM_START | {"decoder_start": "grey"}, NO_FLOOR)
COLLAPSE_EPOCHS, COLLAPSE_SEEDS = 3, range(3)
COLLAPSE: dict[str, tuple[str, dict[str, Any]]] = {
    "collapse_still": ("The boost logits are held still", {"boost_tolerance": 10.0}),
    "collapse_boosted": ("Algorithm 1 moves them", {}),
}

KMEANS = Run("kmeans", KMeansConfig())
# The reading that the rule of docs/protocol.md picks: Eq. 11 and 14 summed, from a random start.
DRAWN = Pin("drawn", RANDOM_START | {"encoder_start": "drawn"}, NO_FLOOR)
AS_PRINTED = Pin("printed", {"reading": "printed", **PRINTED}, {"tsne_images": 0})


def table_2_runs(alpha: tuple[float, ...]) -> list[Run]:
    label = "alpha_" + "_".join(map(str, alpha))
    maps: dict[str, Any] = {} if alpha == HEADLINE else {"tsne_images": 0}
    return [Run(label, CVLConfig(alpha=alpha, seed=seed, **maps)) for seed in SEEDS]


def drawn_runs(alpha: tuple[float, ...]) -> list[Run]:
    return [run._replace(extra=True, pin=DRAWN) for run in table_2_runs(alpha)]


def printed_runs(alpha: tuple[float, ...]) -> list[Run]:
    return [run._replace(extra=True, pin=AS_PRINTED) for run in table_2_runs(alpha)]


READINGS = {
    "the defaults": table_2_runs,
    "random initialisation": drawn_runs,
    "the printed equations": printed_runs,
}


def ablation_runs(label: str) -> list[Run]:
    settings = {"epochs": ABLATION_EPOCHS, "tsne_images": 0, **ABLATIONS[label][1]}
    return [Run(label, CVLConfig(seed=seed, **settings), extra=True) for seed in SEEDS]


def collapse_runs(label: str) -> list[Run]:
    settings = {"epochs": COLLAPSE_EPOCHS, "tsne_images": 0, **COLLAPSE[label][1]}
    configs = (CVLConfig(seed=seed, alpha=THIRDS, **settings) for seed in COLLAPSE_SEEDS)
    return [Run(label, config, extra=True, pin=PRONE) for config in configs]


def _kept_arrays(run: Run) -> list[str]:
    """Returns the arrays that the report needs. It draws only the headline setting's pictures."""
    if run.pin == AS_PRINTED:
        return []
    kept = ["labels", "class_names", "clusters", "class_activations", "prototype_images"]
    if run == KMEANS or run in table_2_runs(HEADLINE):
        kept += ["tsne", "transition_images", "transition_pairs"]
    return kept


def _cost(config: CVLConfig | KMeansConfig) -> float:
    passes = config.kmeans_starts * 0.2 if isinstance(config, KMeansConfig) else config.epochs
    return 10 + 15 * passes * (config.train_size or 60_000) / 60_000 + config.tsne_images / 150


STUDY = Study(
    name="cvl",
    kinds=(CVLConfig, KMeansConfig),
    runs=(
        *table_2_runs(HEADLINE),
        KMEANS,
        *(run for alpha in TABLE_2 if alpha != HEADLINE for run in table_2_runs(alpha)),
        *(run for alpha in TABLE_2 for run in drawn_runs(alpha)),
        # Seed by seed, so that a study that is stopped early has some of every row.
        *(printed_runs(alpha)[seed] for seed in SEEDS for alpha in TABLE_2),
        *(run for label in ABLATIONS for run in ablation_runs(label)),
        *(run for label in COLLAPSE for run in collapse_runs(label)),
    ),
    quick={"seed": 0, "train_size": 30_000, "epochs": 5, "kmeans_starts": 10, "tsne_images": 2000},
    cost=_cost,
    keeps=_kept_arrays,
    ships={"mnist": table_2_runs(HEADLINE)},
)
