"""Sets B-Caps at its defaults against PCA and cosine coefficients of the same size, on new images.

A set without a test split has a fifth of its images held out. It writes one JSON file, and
beside it a picture of each set's reconstructions.

python -m experiments.studies.generation.small_sets --datasets=digits,ORL.mat --out=small.json
"""

import dataclasses
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import fft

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
    final_statistics: bool = option(
        False, "Measure the batch statistics again after training. The recorded runs did not."
    )
    seed: int = same_option(BCapsConfig, "seed")
    threads: int | None = same_option(Execution, "threads")


def cosine_error(train: np.ndarray, test: np.ndarray, count: int) -> float:
    """Returns the MSE of images [N, H, W, C] that keep `count` coefficients of a cosine transform.

    Every image keeps the same ones: those that vary most in training. The others take their mean
    in training. The transform is orthonormal, so their squared error is that of the pixels.
    """
    seen, new = (
        fft.dctn(images, axes=(1, 2, 3), norm="ortho").reshape(len(images), -1)
        for images in (train, test)
    )
    errors = np.square(new - seen.mean(axis=0))
    errors[:, np.argsort(seen.var(axis=0))[-count:]] = 0
    return float(errors.mean())


def compare(config: BCapsConfig) -> tuple[dict[str, Any], bytes]:
    """Returns the record of one data set, and a PNG of its first held-out images."""
    from sklearn.decomposition import PCA

    import bcaps
    from common import data
    from common.data.images import Dataset, to_bytes, to_unit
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
        config.latent_dim,
        random_state=config.seed,
        encoder=config.encoder,
        settings={"final_statistics": config.final_statistics},
    )
    autoencoder.fit(images.train.pixels)
    by_pca = pca.inverse_transform(pca.transform(test))
    metrics = {
        "mse_expected": -autoencoder.score(images.test.pixels),
        "mse_pca": float(((by_pca - test) ** 2).mean()),
        "mse_cosine": cosine_error(
            to_unit(images.train.pixels), to_unit(images.test.pixels), config.latent_dim
        ),
    }
    used = autoencoder.model_.config.to_dict() | {"dataset": Path(config.dataset).name}
    ours = autoencoder.inverse_transform(autoencoder.transform(images.test.pixels[:SHOWN]))
    rows = [x[:SHOWN].reshape(-1, *images.test.shape) for x in (test, ours, by_pca.clip(0, 1))]
    figure, (axes,) = plots.panels(size=(8, 3))
    name = "B-Caps" if config.has_capsules else "VAE"
    plots.image_grid(axes, to_bytes(np.stack(rows)), ["Held out", name, "PCA"])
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
        words = "{}: the model {mse_expected:.4f}, PCA {mse_pca:.4f}, cosines {mse_cosine:.4f}"
        print(words.format(name, **run["metrics"]))


def main() -> None:
    console.command(__doc__, [Options], _run)


if __name__ == "__main__":
    main()
