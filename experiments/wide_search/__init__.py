"""Tries whether a wide CVL network fails at equal thirds, as the paper's does.

KERAS_BACKEND=jax python -m experiments.wide_search --out=wide.json

A run takes about an hour on one core and under a minute on a GPU, so this search trains with JAX.
docs/results/search/README.md has its result.
"""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from common import data, files
from common.config import POSITIVE, Rule, Settings, one_of, option
from common.errors import UserError
from common.runs import provenance
from cvl.config import PaperConfig
from experiments import console, flags

log = logging.getLogger(__name__)

ALPHAS = ((0.7, 0.3), (0.33, 0.33, 0.33))
FIRST_SEED = 100  # The protocol's seeds start at 0.
AS_DRAWN = {"encoder_start": "drawn", "decoder_start": "grey", "prototype_floor": 0.0}
WIDE = {"filters": (32, 64, 256), "strides": (2, 2, 1)}  # 7 × 7 × 32 primary capsules on MNIST.
CANDIDATES: dict[str, dict[str, Any]] = {
    "wide_means": WIDE,
    "wide_capsule_sums": WIDE | {"capsule_reduction": "sum"},
    "wide_sums": WIDE | {"capsule_reduction": "sum", "pixel_reduction": "sum"},
    "narrow_means": {},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    out: str = option("wide.json", "The record to write.", Rule(bool, "a file"))
    candidates: tuple[str, ...] = option(
        tuple(CANDIDATES), "The networks and losses to try.", one_of(*CANDIDATES)
    )
    seeds: int = option(5, "The runs of each candidate at each α.", POSITIVE)
    epochs: int = option(50, "The epochs of each run.", POSITIVE)
    dataset: str = option("mnist", "Labelled images, as for training.", Rule(bool, "a name"))
    data_dir: str | None = option(None, "A folder with local copies of public data sets.")


def _search(values: Any) -> None:
    options = flags.read(values, Options)
    import keras

    if keras.backend.backend() != "jax":
        raise UserError("this search trains with JAX: install it, and set KERAS_BACKEND=jax")
    from experiments.wide_search import training

    if (out := Path(options.out).expanduser()).exists():
        raise UserError(f"{out} exists: choose another file with --out")
    shared = PaperConfig(dataset=options.dataset, epochs=options.epochs, **AS_DRAWN)
    images = data.load(shared, options.data_dir)
    if images.test.labels is None:
        raise UserError(f"{options.dataset} has no labels, and this search compares accuracies")
    origin = provenance.describe(images, {}) | training.machine()
    runs = []
    for name in options.candidates:
        for alpha in ALPHAS:
            config = dataclasses.replace(shared, alpha=alpha, **CANDIDATES[name])
            trainer = training.Trainer(config.resolved(images.train.shape), images)
            for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
                runs.append({"candidate": name, "alpha": alpha, "seed": seed, **trainer.run(seed)})
                log.info("%s at α = %s, seed %d: %s", name, alpha, seed, runs[-1]["metrics"])
                files.write_json(out, {"provenance": origin, "runs": runs})


def main() -> None:
    console.command(__doc__, [Options], _search)
