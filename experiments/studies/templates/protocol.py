"""The runs that test our templates preset, and those of other methods on the same images."""

from typing import Any, NamedTuple

from cvl import CVLConfig
from cvl.config import KMeansConfig
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.guided import protocol as guided_study
from experiments.studies.plan import Run, Study

SEEDS = range(5)
METHODS = {"kmeans": "k-means", "cvl": "CVL", "guided": "Guided", "templates": "Templates"}
COIL_FILE = "COIL20.mat"  # It must be in the working folder, so only --extras asks for it.


class Trial(NamedTuple):
    """Each method's runs on one set of images."""

    title: str
    runs: dict[str, list[Run]]  # Those that this study trains.
    # The name of another study, and its recorded runs, for a method that is not trained again.
    borrowed: dict[str, tuple[str, list[Run]]]


def _runs(label: str, preset: str = "templates", **settings: Any) -> list[Run]:
    extra = settings.get("dataset") == COIL_FILE
    configs = (CVLConfig(preset=preset, seed=seed, tsne_images=0, **settings) for seed in SEEDS)
    return [Run(label, config, extra) for config in configs]


def _trial(title: str, borrowed: dict[str, tuple[str, list[Run]]], **data: Any) -> Trial:
    kmeans = KMeansConfig(kmeans_starts=10, tsne_images=0, **data)
    runs = {
        "kmeans": [Run("kmeans", kmeans, kmeans.dataset == COIL_FILE)],
        "cvl": _runs("cvl", "paper", **data)[:1],  # One takes as long as five to ten of the others.
        "guided": _runs("guided", "guided", **data),
        "templates": _runs("templates", **data),
    }
    return Trial(title, {name: runs[name] for name in runs if name not in borrowed}, borrowed)


def _of_guided(trial: guided_study.Trial) -> dict[str, tuple[str, list[Run]]]:
    return {"kmeans": ("guided", [trial.kmeans]), "guided": ("guided", trial.runs)}


MNIST = _trial(
    "MNIST",
    _of_guided(guided_study.MNIST) | {"cvl": ("cvl", cvl_study.table_2_runs(cvl_study.HEADLINE))},
)
TURNED = _trial("Turned digits", {}, dataset="mnist_turned", train_size=20_000)
FASHION = _trial("Fashion-MNIST", _of_guided(guided_study.FASHION), dataset="fashion_mnist")
COIL = _trial("COIL-20", {}, dataset=COIL_FILE, num_clusters=20)
COLOURED = _trial(
    "Coloured digits",
    _of_guided(guided_study.TINTED),
    dataset="mnist_tinted",
    train_size=10_000,
    test_size=5000,
)
TRIALS = (MNIST, TURNED, FASHION, COIL, COLOURED)


class Ablation(NamedTuple):
    title: str
    runs: list[Run]
    control: Trial = MNIST


ABLATIONS = {
    "dense": Ablation("A dense layer in place of the capsule layers", _runs("dense", head="plain")),
    "no_bend": Ablation("No bend", _runs("no_bend", bend=False)),
    "no_replacement": Ablation(
        "No replacement of idle capsules", _runs("no_replacement", replacement=False)
    ),
    "boosting": Ablation("Boosting", _runs("boosting", boosting=True)),
    "sampling": Ablation("CV sampling, with α = (0.7, 0.3)", _runs("sampling", alpha=(0.7, 0.3))),
    "routing": Ablation("Three routing iterations", _runs("routing", routings=3)),
    "no_framing": Ablation(
        "No framing, on the turned digits",
        _runs("no_framing", framing=False, dataset="mnist_turned", train_size=20_000),
        TURNED,
    ),
}


def _in_order() -> tuple[Run, ...]:
    """Puts the main results first, and then takes the others seed by seed."""
    main = [run for trial in (MNIST, TURNED, FASHION) for run in trial.runs["templates"]]
    others = [trial.runs["templates"] for trial in (COIL, COLOURED)]
    others += [ablation.runs for ablation in ABLATIONS.values()]
    for method in ("kmeans", "guided", "cvl"):
        others += [trial.runs.get(method, []) for trial in TRIALS]
    rest = sorted((run for runs in others for run in runs), key=lambda run: run.config.seed)
    return (*main, *rest)


def _kept_arrays(run: Run) -> tuple[str, ...]:
    """Returns the arrays that the report needs. It draws only the first seed's pictures."""
    is_drawn = run.label == "templates" and run.config.seed == 0
    return ("prototype_images", "fit_images") if is_drawn else ()


def _cost(config: CVLConfig | KMeansConfig) -> float:
    images = config.train_size or 60_000
    if isinstance(config, KMeansConfig):
        return 5 + 3 * config.kmeans_starts * images / 60_000
    seen = min(images * config.passes(images), config.max_epoch_size or float("inf"))
    return 30 + config.epochs * seen / 5000


STUDY = Study(
    name="templates",
    kinds=(CVLConfig, KMeansConfig),
    runs=_in_order(),
    quick={"seed": 0, "train_size": 5000, "test_size": 2000, "epochs": 2, "kmeans_starts": 2},
    cost=_cost,
    keeps=_kept_arrays,
    ships={"mnist-templates": MNIST.runs["templates"]},
)
