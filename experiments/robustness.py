"""Scores a trained model under Gaussian noise, FGSM and PGD. This is ours, and in neither paper.

CVL is scored by accuracy and by the images that keep their cluster, and B-Caps by its error. It
prints a table, and writes robustness.csv and robustness.png.

python -m experiments.robustness --model=runs/mine --strengths=0.03,0.1,0.3
"""

import dataclasses
from pathlib import Path
from typing import Any

from common.config import (
    FRACTION,
    IN_MEMORY,
    POSITIVE,
    STRENGTHS,
    Config,
    Rule,
    Settings,
    option,
    same_option,
)
from common.errors import ConfigError
from experiments import console, flags, predict

COLUMNS = {  # The title of each score, its digits and its scale.
    "accuracy": ("Accuracy (%)", 1, 100),
    "same_cluster": ("In the same cluster (%)", 1, 100),
    "mse": ("MSE against the clean image", 4, 1),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    model: str | None = same_option(predict.Options, "model")
    dataset: str | None = option(
        None, "The images. Their test split is used, if they have one. Unset: the model's own."
    )
    test_size: int = option(1000, "Score on at most this many images.", POSITIVE)
    strengths: tuple[float, ...] = option(
        STRENGTHS,
        "The noise's standard deviation, and the most by which an attack may change a pixel.",
        FRACTION,
    )
    out: str | None = option(
        None,
        "The folder for the two files. Unset: the run's own, or else the current one.",
        Rule(bool, "a path"),
    )
    model_fn: str | None = same_option(predict.Options, "model_fn")
    data_dir: str | None = same_option(predict.Options, "data_dir")
    limits: bool = same_option(predict.Options, "limits")


def _images(options: Options, path: Path, model: Any) -> Any:
    """Reads the scored images as training did, at the model's size."""
    from common import data, files
    from common.runs.folder import RunFolder

    config, stored = model.config, RunFolder(path.parent).config
    if options.dataset:
        config = dataclasses.replace(config, dataset=options.dataset)
    elif stored.exists():  # A model's file names none of the user's paths, and its run does.
        config = dataclasses.replace(config, dataset=files.read_json(stored)["config"]["dataset"])
    if config.dataset == IN_MEMORY:
        raise ConfigError("dataset", "must be given, because this model does not name its images")
    reading = {field.name: getattr(config, field.name) for field in dataclasses.fields(Config)}
    reading |= {"test_size": options.test_size, "image_size": model.image_shape[:2]}
    test = data.load(Config(**reading), options.data_dir, options.limits).test
    if test.shape != model.image_shape:
        problem = f"has images of {test.shape}, and the model takes {model.image_shape}"
        raise ConfigError("dataset", problem)
    return test


def _write(rows: list[dict], out: Path) -> None:
    from common import files
    from common.runs import spreadsheets
    from common.views import plots
    from experiments.report import curves
    from experiments.report.tables import Column, Table

    columns = {name: Column(*each) for name, each in COLUMNS.items() if name in rows[0]}
    figure, panels = plots.panels(1, len(columns))
    strengths = curves.along(rows, "noise", "strength")
    for axes, (name, column) in zip(panels, columns.items(), strict=True):
        lines = {title: curves.along(rows, key, name) for key, title in curves.DISTURBANCES.items()}
        table = Table([column.title, *(f"{strength:g}" for strength in strengths)])
        for title, values in lines.items():
            table.add(title, *map(column.show, values))
        print(f"{table}\n")
        scaled = {title: [[column.scale * y for y in line]] for title, line in lines.items()}
        curves.draw(axes, strengths, scaled)
        axes.set(xlabel="Strength", ylabel=column.title, ylim=(0, None))
    marks = panels[0].get_legend_handles_labels()
    figure.legend(*marks, loc="outside upper center", ncols=3, frameon=False)
    out.mkdir(parents=True, exist_ok=True)
    files.write_text(out / "robustness.csv", spreadsheets.to_csv(rows))
    files.write_bytes(out / "robustness.png", plots.to_png(figure))
    print(out / "robustness.csv")


def _score(values: Any) -> None:
    options = flags.read(values, Options)
    if not options.model:
        raise ConfigError("model", "must be given")
    path = predict.model_path(options.model)
    model = predict.estimator_at(path, options.model_fn).model_
    if getattr(model.config, "preset", None) == "vectors":
        raise ConfigError("model", "takes vectors, and only a model of pixels can be attacked")
    from bcaps.evaluation import robustness as of_bcaps
    from cvl.evaluation import robustness as of_cvl

    curves: Any = of_cvl.curves if model.config.model == "cvl" else of_bcaps.curves
    rows = curves(model, _images(options, path, model), sorted(set(options.strengths)))
    given = Path(options.model).expanduser()
    _write(rows, Path(options.out or (given if given.is_dir() else ".")).expanduser())


def main() -> None:
    console.command(__doc__, [Options], _score)


if __name__ == "__main__":
    main()
