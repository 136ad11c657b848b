"""Tries whether a wide CVL network fails at equal thirds, as the paper's does.

KERAS_BACKEND=jax python -m experiments.wide_search --out=wide.json

It trains with JAX, and is meant for a GPU. docs/results/search/README.md has its result.
"""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from common import data, files
from common.config import POSITIVE, Rule, Settings, option
from common.errors import UserError
from common.runs import provenance
from cvl.config import PaperConfig
from experiments import console, flags

log = logging.getLogger(__name__)

ALPHAS = ((0.7, 0.3), (0.33, 0.33, 0.33))
FIRST_SEED = 100  # The protocol's seeds start at 0.
SETTINGS: dict[str, Any] = {
    "filters": (32, 64, 256),
    "strides": (2, 2, 1),  # On MNIST, they give 7 × 7 × 32 primary capsules.
    "encoder_start": "drawn",
    "decoder_start": "grey",
    "prototype_floor": 0.0,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    out: str = option("wide.json", "The record to write.", Rule(bool, "a file"))
    seeds: int = option(5, "The runs at each α.", POSITIVE)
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
    shared = PaperConfig(dataset=options.dataset, epochs=options.epochs, **SETTINGS)
    images = data.load(shared, options.data_dir)
    if images.test.labels is None:
        raise UserError(f"{options.dataset} has no labels, and this search compares accuracies")
    origin = provenance.describe(images, {}) | training.machine()
    runs = []
    for alpha in ALPHAS:
        config = dataclasses.replace(shared, alpha=alpha).resolved(images.train.shape)
        trainer = training.Trainer(config, images)
        for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
            runs.append({"alpha": alpha, "seed": seed, **trainer.run(seed)})
            log.info("α = %s, seed %d: %s", alpha, seed, runs[-1]["metrics"])
            files.write_json(out, {"provenance": origin, "runs": runs})


def main() -> None:
    console.command(__doc__, [Options], _search)
