"""Draws new images from a B-Caps model or a VAE, and writes them as pictures. It is ours.

They come from a density over the model's latent space. A model without one needs `--dataset`.

python -m experiments.sample --model=fashion_mnist-bcaps --out=samples.png
"""

import dataclasses
import math
from pathlib import Path
from typing import Any

from common.config import (
    Config,
    Execution,
    Rule,
    Settings,
    TrainingConfig,
    option,
    same_option,
)
from common.errors import ConfigError
from experiments import console, flags

MOST = 100_000
SHEET_PIXELS = 80_000_000  # Pillow suspects a larger picture.
MOST_VALUES = 300_000_000  # As floats, of which there are up to three copies.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    model: str | None = option(
        None, "A run's folder, a .keras file, or a shipped model: mnist-bcaps, fashion_mnist-bcaps."
    )
    out: str = option(
        "samples.png",
        "A .png file for one sheet, or else a folder for a picture each.",
        Rule(bool, "a path"),
    )
    count: int = option(100, "Images to draw.", Rule(lambda n: 0 < n <= MOST, f"from 1 to {MOST}"))
    seed: int = option(0, "Seeds the draws.", Rule(lambda n: 0 <= n < 2**32, "from 0 to 2³² − 1"))
    overwrite: bool = option(False, "Replace files that exist.")
    dataset: str | None = option(
        None, "Fit a new density to these images, or to their training split. Unset: the model's."
    )
    save_model: str | None = option(
        None,
        "Also store the model with its density.",
        Rule(lambda name: name.endswith(".keras"), "a file that ends in .keras"),
    )
    model_fn: str | None = same_option(TrainingConfig, "model_fn")
    data_dir: str | None = same_option(Execution, "data_dir")
    limits: bool = same_option(Execution, "limits")


def _targets(options: Options, shape: list[int]) -> list[Path]:
    """Returns the one sheet, or a path for each picture."""
    out = Path(options.out).expanduser()
    if out.suffix.lower() == ".png":
        if options.count * shape[0] * shape[1] > SHEET_PIXELS:
            raise ConfigError("count", "is too large for one sheet: give --out a folder")
        return [out]
    if out.is_file() or (out.suffix[1:].isalpha() and not out.is_dir()):
        raise ConfigError("out", f"must name a .png file or a folder, not {out}")
    return [out / f"sample_{index:05}.png" for index in range(options.count)]


def _check_free(flag: str, paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if path.is_dir():
            raise ConfigError(flag, f"would write to {path}, which is a folder")
        if path.exists() and not overwrite:
            raise ConfigError(flag, f"would overwrite {path}: choose another, or pass --overwrite")


def _fit_density(estimator: Any, options: Options) -> None:
    from common.data import readers
    from common.estimator import read_for

    def find(config: Config, row_sizes: tuple[int, ...]) -> Any:
        source = readers.find(config, options.data_dir, row_sizes)
        parts = [part for part in source.parts if part.split == "train"]
        return dataclasses.replace(source, parts=parts or source.parts)

    config = Config(dataset=str(options.dataset), label_column=estimator.model_.config.label_column)
    estimator.fit_density(read_for(estimator.model_, find, config, options.limits))


def _write(estimator: Any, options: Options, targets: list[Path]) -> None:
    import numpy as np

    from common import files
    from common.data.images import to_bytes
    from common.data.pixels import sheets

    images = to_bytes(estimator.sample(options.count, options.seed))
    if len(targets) < len(images):
        columns = math.ceil(math.sqrt(len(images)))
        blanks = [(0, -len(images) % columns), *[(0, 0)] * 3]
        filled = np.pad(images, blanks, constant_values=255)
        images = sheets.tile(filled.reshape(-1, columns, *images.shape[1:]))[None]
    targets[0].parent.mkdir(parents=True, exist_ok=True)
    for path, image in zip(targets, images, strict=True):
        files.write_bytes(path, sheets.to_png(image))


def _sample(values: Any) -> None:
    options = flags.read(values, Options)
    if not options.model:
        raise ConfigError("model", "must be given")
    from common.runs import model_file
    from experiments import predict, run

    stored = model_file.description(path := predict.model_path(options.model))
    if stored["model"] != "bcaps":
        raise ConfigError("model", f"must be B-Caps or its VAE, and {options.model} is CVL")
    if not stored["fitted"].get("density") and not options.dataset:
        problem = f"{options.model} has no density: fit one with --dataset=ITS_TRAINING_IMAGES"
        raise ConfigError("model", f"{problem}, and keep it with --save_model=FILE.keras")
    if options.limits and options.count * math.prod(stored["image_shape"]) > MOST_VALUES:
        raise ConfigError("count", "would take more than about 4 GB: lower it, or pass --nolimits")
    targets = _targets(options, stored["image_shape"])
    copies = [Path(options.save_model).expanduser()] if options.save_model else []
    _check_free("out", targets, options.overwrite)
    _check_free("save_model", copies, options.overwrite)
    import bcaps

    estimator = bcaps.load(path, run.imported(options.model_fn))
    if options.dataset:
        _fit_density(estimator, options)
    for copy in copies:
        copy.parent.mkdir(parents=True, exist_ok=True)
        model_file.write(estimator.model_, copy)
    _write(estimator, options, targets)
    print(Path(options.out).expanduser())


def main() -> None:
    console.command(__doc__, [Options], _sample)


if __name__ == "__main__":
    main()
