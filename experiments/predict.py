"""Applies a trained model to images, and writes a CSV with a row for each, in their order.

CVL gives `source, cluster, score_0…` and B-Caps gives `source, z_0…, error`. The images are
converted to the size and the channels of the model.

python -m experiments.predict --model=runs/mine --dataset=photos --out=clusters.csv
"""

import csv
import dataclasses
import importlib
from pathlib import Path
from typing import Any

from common.config import Config, Execution, Rule, Settings, one_of, option, same_option
from common.errors import ConfigError
from experiments import console, flags

PACKAGES = {"CVL": "cvl", "BCaps": "bcaps"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    model: str | None = option(
        None,
        "A run's folder, a .keras file, or a shipped model: "
        "mnist-cvl, mnist-guided, mnist-bcaps or fashion_mnist-bcaps.",
    )
    dataset: str | None = option(None, "The images: whatever training takes, or one picture.")
    out: str = option("predictions.csv", "The file to write.", Rule(bool, "a path"))
    split: str = option("all", "The images of which split.", one_of("all", "train", "test"))
    image_shape: tuple[int, ...] | None = same_option(Config, "image_shape")
    pixel_max: float | None = same_option(Config, "pixel_max")
    label_column: str | None = same_option(Config, "label_column")
    data_dir: str | None = same_option(Execution, "data_dir")
    limits: bool = same_option(Execution, "limits")


def _model_file(name: str) -> Path:
    from common import provenance, stored_models

    shipped = {
        name if "-" in name else f"{name}-{package}": path  # Ours are named for their method.
        for package in PACKAGES.values()
        for name, path in stored_models.shipped(provenance.ROOT / package).items()
    }
    return stored_models.locate(name, shipped)


def _check_out(out: Path, dataset: Path, model: Path) -> None:
    from common import records

    kept = [dataset, model, *(model.with_name(name) for name in (records.HISTORY, records.RESULT))]
    if out.is_dir():
        raise ConfigError("out", f"must name a file, and {out} is a folder")
    if out.exists() and any(path.exists() and path.samefile(out) for path in kept):
        raise ConfigError("out", f"would overwrite {out}, which is an input")


def _write(columns: dict[str, Any], out: Path) -> None:
    from common import files, spreadsheets

    sources, *numbers = columns.values()
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        files.replacing(out) as partial,
        open(partial, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(map(spreadsheets.cell, sources), *numbers, strict=True))


def _predict(values: Any) -> None:
    options = flags.read(values, Options)
    for name in ("model", "dataset"):
        if not getattr(options, name):
            raise ConfigError(name, "must be given")
    config = Config(**{name: getattr(options, name) for name in Config.names() & Options.names()})
    from common import data, devices, stored_models
    from common.data import readers

    path, out = _model_file(options.model), Path(options.out).expanduser()
    _check_out(out, Path(options.dataset).expanduser(), path)
    package = PACKAGES.get(stored_models.class_name(path), "cvl")
    devices.grow_gpu_memory()
    devices.tensorflow()
    estimator = importlib.import_module(package).load(path)

    def find(config: Config, row_sizes: tuple[int, ...]) -> Any:
        found = readers.find(config, options.data_dir, row_sizes)
        parts = [part for part in found.parts if options.split in ("all", part.split)]
        if found.parts and not parts:
            raise ConfigError(
                "split", f"is {options.split}, and {config.dataset} has no such split"
            )
        return dataclasses.replace(found, parts=parts)

    model = estimator.model_
    images = data.for_model(find, config, model.config, model.image_shape, options.limits)
    _write(estimator.tabulate(images), out)
    print(out)


def main() -> None:
    console.command(__doc__, [Options], _predict)


if __name__ == "__main__":
    main()
