"""Sets B-Caps at its defaults against PCA of the same size, on images that neither saw.

A set without a test split has a fifth of its images held out. It writes one JSON file.

python -m experiments.studies.generation.small_sets --datasets=digits,ORL.mat --out=small.json
"""

import dataclasses
from pathlib import Path
from typing import Any

import joblib

from bcaps import BCapsConfig
from common import files
from common.backend import devices
from common.config import Execution, Rule, Settings, option, same_option
from common.errors import ConfigError
from experiments import console, flags

HELD_OUT = 5  # One image in so many.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    datasets: tuple[str, ...] = option(("digits",), "Each is whatever --dataset takes.")
    out: str = option("small_sets.json", "The file to write.", Rule(bool, "a path"))
    latent_dim: int = dataclasses.field(
        default=10, metadata=same_option(BCapsConfig, "latent_dim").metadata
    )
    seed: int = same_option(BCapsConfig, "seed")
    threads: int | None = same_option(Execution, "threads")


def compare(config: BCapsConfig) -> dict[str, Any]:
    """Returns the config, metrics and provenance of one data set."""
    from sklearn.decomposition import PCA

    import bcaps
    from common import data
    from common.data.images import Dataset
    from common.runs import provenance

    images = data.load(config)
    if not images.held_out:  # The images are shuffled.
        count = len(images.train) // HELD_OUT
        images = Dataset(images.train.take(slice(count, None)), images.train.take(slice(count)))
    train, test = images.train.flat(), images.test.flat()
    if config.latent_dim > min(train.shape):
        raise ConfigError("latent_dim", f"must be at most {min(train.shape)} for this set's PCA")
    pca = PCA(config.latent_dim, svd_solver="full").fit(train)
    autoencoder = bcaps.BCapsAutoencoder(config.latent_dim, random_state=config.seed)
    autoencoder.fit(images.train.pixels)
    metrics = {
        "mse_expected": -autoencoder.score(images.test.pixels),
        "mse_pca": float(((pca.inverse_transform(pca.transform(test)) - test) ** 2).mean()),
    }
    used = autoencoder.model_.config.to_dict() | {"dataset": Path(config.dataset).name}
    return {"config": used, "metrics": metrics, "provenance": provenance.describe(images, {})}


def _run(values: Any) -> None:
    options = flags.read(values, Options)
    if (out := Path(options.out).expanduser()).exists():
        raise ConfigError("out", f"would overwrite {out}: choose another file")
    out.parent.mkdir(parents=True, exist_ok=True)
    devices.configure(threads := options.threads or joblib.cpu_count())
    runs = []
    for name in options.datasets:
        config = BCapsConfig(dataset=name, latent_dim=options.latent_dim, seed=options.seed)
        runs.append(compare(config))
        files.write_json(out, {"threads": threads, "runs": runs})
        print(
            "{}: B-Caps {mse_expected:.4f}, PCA {mse_pca:.4f}".format(name, **runs[-1]["metrics"])
        )


def main() -> None:
    console.command(__doc__, [Options], _run)


if __name__ == "__main__":
    main()
