"""What is timed against what, and the ratio that each pair must reach. One function a group."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC

from bcaps.evaluation.svm import SVM
from common import data
from common.config import Config
from common.errors import UserError
from experiments.benchmark import commands as cli
from experiments.benchmark import sides, timing
from experiments.benchmark.output import Row, faster, within
from experiments.benchmark.timing import Measure

SHAPES = ((128, 8, 10, 12), (1152, 8, 10, 16))
SVM_IMAGES = 10_000
SVM_ROUNDS = 3
GROWTH = 12  # The most that ten times the input may cost.


def _megabytes(value: float | None) -> Measure:
    return Measure.of([value or np.nan], "MB")


def layers(options: Any) -> list[Row]:
    rows = []
    others = {"textbook": ("a textbook einsum layer", 1.5, 3)}
    if options.baseline:
        others[options.baseline] = (options.baseline, 5, 10)
    for shape in SHAPES:
        builders = {kind: partial(sides.layer, kind, shape) for kind in ("ours", *others)}
        found = timing.fastest(builders, options.rounds)
        title = "DigitCaps {}×{} → {}×{}".format(*shape)
        for kind, (name, must, aim) in others.items():
            rows.append(faster(title, found["ours"], name, found[kind], must, aim))
    sizes = {str(n): partial(sides.layer, "ours", (n, *SHAPES[0][1:])) for n in (1280, 128)}
    many, few = timing.fastest(sizes, options.rounds).values()
    memory = _megabytes(many.peak_mb), _megabytes(few.peak_mb)
    return [
        *rows,
        within("DigitCaps, 1280 children", many, "128 children", few, GROWTH),
        within("Its memory", memory[0], "128 children", memory[1], GROWTH),
    ]


def cvl(options: Any) -> list[Row]:
    source = options.dataset, options.data_dir
    builders: dict[str, Any] = {
        kind: partial(sides.cvl_steps, kind, *source) for kind in sides.LAYERS
    }
    found = timing.fastest(builders | {"rate": sides.square_product}, options.rounds, sides.STEPS)
    count = sides.cvl_multiply_adds(data.load(Config(dataset=source[0]), source[1]).train.shape)
    times = np.array(found["rate"][:3]) * sides.STEPS
    rate = 2 * sides.SQUARE**3 / times[0] / 1e6
    floor = Measure(*(times * count / sides.SQUARE**3).tolist())
    arithmetic = f"its {count / 1e9:.2f} G multiply-adds at {rate:.0f} GFLOP/s"
    return [
        faster("A CVL step", found["ours"], "a textbook step", found["textbook"], 2, 4),
        within("A CVL step", found["ours"], arithmetic, floor, 4, 2),
    ]


def bcaps(options: Any) -> list[Row]:
    rows = []
    for size, must, aim in ((2, 1.5, 1.2), (10, 3, 2)):
        builders = {
            encoder: partial(sides.bcaps_steps, encoder, size, options.dataset, options.data_dir)
            for encoder in ("capsule", "dense")
        }
        ours, dense = timing.fastest(builders, options.rounds, sides.STEPS).values()
        rows.append(within(f"A B-Caps step, L = {size}", ours, "the VAE's step", dense, must, aim))
    return rows


def svm(options: Any) -> list[Row]:
    images = data.load(Config(dataset=options.dataset, train_size=SVM_IMAGES), options.data_dir)
    if images.train.labels is None:
        raise UserError("the svm group needs labelled images")
    svc = SVC(C=100, gamma=0.01).fit(images.train.flat(), images.train.labels)
    test, labels = images.test.flat()[:SVM_IMAGES], {}

    def predict(name: str, classifier: Any) -> None:
        labels[name] = classifier.predict(test)

    calls = {
        "ours": partial(predict, "ours", SVM.from_svc(svc)),
        "svc": partial(predict, "svc", svc),
    }
    times = timing.interleaved(calls, min(options.rounds, SVM_ROUNDS), warm_up=0)
    np.testing.assert_array_equal(labels["ours"], labels["svc"])
    title = f"SVM prediction, {len(test):,} images, {len(svc.support_):,} support vectors"
    return [
        faster(title, Measure.of(times["ours"]), "SVC.predict", Measure.of(times["svc"]), 10, 30)
    ]


def _epoch_row(title: str, run: cli.Training) -> Row:
    """Means, since only every tenth epoch logs histograms and pictures."""
    whole = Measure.of(run.epochs, "s", "mean", run.peak_mb)._replace(median=run.epochs.mean())
    steps = Measure.of(run.steps, "s", "mean")._replace(median=run.steps.mean())
    return within(f"An epoch of {title} by the command line", whole, "its steps", steps, 1.1, 1.05)


def commands(options: Any) -> list[Row]:
    flags = [f"--dataset={options.dataset}", f"--threads={options.threads}"]
    flags += [f"--data_dir={options.data_dir}"] if options.data_dir else []
    runs = {"CVL": cli.train("cvl", flags), "B-Caps": cli.train("bcaps", flags)}
    rows = [_epoch_row(title, run) for title, run in runs.items()]
    largest = _megabytes(max(run.peak_mb for run in runs.values()))
    rows.append(within("The peak memory of those runs", largest, "2 GB", _megabytes(2000), 1))

    full = runs["B-Caps"]
    tenth = cli.train("bcaps", [*flags, f"--train_size={full.images // 10}", "--xla"])
    many, few = (Measure.of(run.steps, "s", "", run.peak_mb) for run in (full, tenth))
    rows.append(within(f"B-Caps' steps on {full.images:,} images", many, "a tenth", few, GROWTH))

    calls = {flag: partial(cli.answer, flag) for flag in ("--help", "--epochs=0")}
    for flag, times in timing.interleaved(calls, options.rounds).items():
        rows.append(
            within(f"The answer to {flag}", Measure.of(times), "1 s", Measure.of([1000]), 1)
        )
    return rows
