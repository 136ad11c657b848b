"""Sets B-Caps at its defaults against PCA of the same size, on images that neither saw.

A set without a test split has a fifth of its images held out. It writes one JSON file, and
beside it a picture of each set's reconstructions.

python -m experiments.studies.generation.small_sets --datasets=digits,ORL.mat --out=small.json
"""

import dataclasses
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from bcaps import BCapsConfig
from common import files
from common.backend import devices
from common.config import Execution, Rule, Settings, option, same_option
from common.errors import ConfigError
from experiments import console, flags

HELD_OUT = 5  # One image in so many.
SHOWN = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    datasets: tuple[str, ...] = option(("digits",), "Each is whatever --dataset takes.")
    out: str = option("small_sets.json", "The file to write.", Rule(bool, "a path"))
    latent_dim: int = dataclasses.field(
        default=10, metadata=same_option(BCapsConfig, "latent_dim").metadata
    )
    encoder: str = same_option(BCapsConfig, "encoder")
    image_size: tuple[int, ...] | None = same_option(BCapsConfig, "image_size")
    seed: int = same_option(BCapsConfig, "seed")
    threads: int | None = same_option(Execution, "threads")


def compare(config: BCapsConfig) -> tuple[dict[str, Any], bytes]:
    """Returns the record of one data set, and a PNG of its first held-out images."""
    from sklearn.decomposition import PCA

    import bcaps
    from common import data
    from common.data.images import Dataset, to_bytes
    from common.runs import provenance
    from common.views import plots

    images = data.load(config)
    if not images.held_out:  # The images are shuffled.
        count = len(images.train) // HELD_OUT
        images = Dataset(images.train.take(slice(count, None)), images.train.take(slice(count)))
    train, test = images.train.flat(), images.test.flat()
    if config.latent_dim > min(train.shape):
        raise ConfigError("latent_dim", f"must be at most {min(train.shape)} for this set's PCA")
    pca = PCA(config.latent_dim, svd_solver="full").fit(train)
    autoencoder = bcaps.BCapsAutoencoder(
        config.latent_dim, random_state=config.seed, encoder=config.encoder
    )
    autoencoder.fit(images.train.pixels)
    by_pca = pca.inverse_transform(pca.transform(test))
    metrics = {
        "mse_expected": -autoencoder.score(images.test.pixels),
        "mse_pca": float(((by_pca - test) ** 2).mean()),
    }
    used = autoencoder.model_.config.to_dict() | {"dataset": Path(config.dataset).name}
    ours = autoencoder.inverse_transform(autoencoder.transform(images.test.pixels[:SHOWN]))
    rows = [x[:SHOWN].reshape(-1, *images.test.shape) for x in (test, ours, by_pca.clip(0, 1))]
    figure, (axes,) = plots.panels(size=(8, 3))
    plots.image_grid(axes, to_bytes(np.stack(rows)), ["Held out", "B-Caps", "PCA"])
    record = {"config": used, "metrics": metrics, "provenance": provenance.describe(images, {})}
    return record, plots.to_png(figure)


def _run(values: Any) -> None:
    options = flags.read(values, Options)
    if (out := Path(options.out).expanduser()).exists():
        raise ConfigError("out", f"would overwrite {out}: choose another file")
    out.parent.mkdir(parents=True, exist_ok=True)
    devices.configure(threads := options.threads or joblib.cpu_count())
    runs = []
    for name in options.datasets:
        shared = {field: getattr(options, field) for field in Options.names() & BCapsConfig.names()}
        run, figure = compare(BCapsConfig(dataset=name, **shared))
        runs.append(run)
        files.write_bytes(out.with_name(f"{out.stem}_{len(runs)}.png"), figure)
        files.write_json(out, {"threads": threads, "runs": runs})
        print(
            "{}: B-Caps {mse_expected:.4f}, PCA {mse_pca:.4f}".format(name, **runs[-1]["metrics"])
        )


def main() -> None:
    console.command(__doc__, [Options], _run)


if __name__ == "__main__":
    main()
