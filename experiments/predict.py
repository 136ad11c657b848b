"""Applies a trained model to images, and writes a CSV with a row for each, in their order.

CVL gives `source, cluster, score_0…` and B-Caps gives `source, z_0…, error`. The images are
converted to the size and the channels of the model. A folder of capsules-cluster takes new pictures
through its backbone, or new vectors.

python -m experiments.predict --model=runs/mine --dataset=photos --out=clusters.csv
"""

import csv
import dataclasses
import re
from pathlib import Path
from typing import Any

from common.config import (
    Config,
    Execution,
    Rule,
    Settings,
    TrainingConfig,
    one_of,
    option,
    same_option,
)
from common.errors import ConfigError
from experiments import console, flags

PACKAGES = ("cvl", "bcaps")
OUR_HEADER = re.compile(
    rb"source(,cluster(,group)?(,rotation,scale,shift_x,shift_y,error)?(,score_\d+)+|(,z_\d+)+,error)\r?\n"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    model: str | None = option(
        None,
        "A run's folder, a .keras file, or a shipped model: "
        "mnist-cvl, mnist-guided, mnist-templates, mnist-bcaps or fashion_mnist-bcaps.",
    )
    dataset: str | None = option(None, "The images: whatever training takes, or one picture.")
    out: str = option("predictions.csv", "The file to write.", Rule(bool, "a path"))
    overwrite: bool = option(False, "Replace the file even if it holds no predictions.")
    model_fn: str | None = same_option(TrainingConfig, "model_fn")
    backbone: str | None = option(None, "Where the model's backbone is, if it has moved.")
    split: str = option("all", "The images of which split.", one_of("all", "train", "test"))
    image_shape: tuple[int, ...] | None = same_option(Config, "image_shape")
    pixel_max: float | None = same_option(Config, "pixel_max")
    skip_bad_files: bool = same_option(Config, "skip_bad_files")
    label_column: str | None = same_option(Config, "label_column")
    data_dir: str | None = same_option(Execution, "data_dir")
    limits: bool = same_option(Execution, "limits")


def model_path(name: str) -> Path:
    from common.runs import model_file, provenance

    shipped = {
        name if "-" in name else f"{name}-{package}": path  # Ours are named for their method.
        for package in PACKAGES
        for name, path in model_file.shipped(provenance.ROOT / package).items()
    }
    return model_file.locate(name, shipped)


def estimator_at(path: Path, model_fn: str | None) -> Any:
    """Opens a `.keras` file of either paper, or of a grouping, as a fitted estimator."""
    from common import backend
    from common.runs import model_file
    from experiments import run

    package = model_file.description(path)["model"]
    backend.current()
    import bcaps
    import cvl

    return (cvl.load if package == "cvl" else bcaps.load)(path, run.imported(model_fn))


def _check_out(out: Path, inputs: list[Path], overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_file():
        raise ConfigError("out", f"must name a file, and {out} is not one")
    if any(path.exists() and path.samefile(out) for path in inputs):
        raise ConfigError("out", f"would overwrite {out}, which is an input")
    with open(out, "rb") as file:
        header = file.readline(1 << 20)
    if header and not OUR_HEADER.fullmatch(header) and not overwrite:
        problem = f"would overwrite {out}, which holds something other than predictions"
        raise ConfigError("out", f"{problem}: choose another file, or pass --overwrite")


def _write(columns: dict[str, Any], out: Path) -> None:
    from common import files
    from common.runs import spreadsheets

    cells = (map(spreadsheets.cell, x) if x.dtype.kind in "OU" else x for x in columns.values())
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        files.replacing(out) as partial,
        open(partial, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*cells, strict=True))
    print(out)


def _predict(values: Any) -> None:
    options = flags.read(values, Options)
    for name in ("model", "dataset"):
        if not getattr(options, name):
            raise ConfigError(name, "must be given")
    config = Config(**{name: getattr(options, name) for name in Config.names() & Options.names()})
    from common.data import readers

    path, out = model_path(options.model), Path(options.out).expanduser()
    _check_out(out, [Path(options.dataset).expanduser(), path], options.overwrite)
    estimator = estimator_at(path, options.model_fn)
    from common.estimator import read_for

    if getattr(estimator.model_.config, "preset", None) == "vectors":
        if options.backbone and "backbone" in estimator.get_params():
            estimator.set_params(backbone=options.backbone)
        _write(estimator.set_params(limits=options.limits).tabulate(options.dataset), out)
        return

    def find(config: Config, row_sizes: tuple[int, ...]) -> Any:
        source = readers.find(config, options.data_dir, row_sizes)
        parts = [part for part in source.parts if options.split in ("all", part.split)]
        if source.parts and not parts:
            raise ConfigError(
                "split", f"is {options.split}, and {config.dataset} has no such split"
            )
        return dataclasses.replace(source, parts=parts)

    _write(estimator.tabulate(read_for(estimator.model_, find, config, options.limits)), out)


def main() -> None:
    console.command(__doc__, [Options], _predict)


if __name__ == "__main__":
    main()
