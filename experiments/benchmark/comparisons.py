"""What is timed against what. One function a group."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.svm import SVC

from bcaps.evaluation.svm import SVM
from common import data
from common.config import Config
from common.errors import UserError
from cvl import CVLConfig
from experiments.benchmark import commands as cli
from experiments.benchmark import estimators as estimator_calls
from experiments.benchmark import fits, peers, sides, stock_layers, timing
from experiments.benchmark import photos as clustering
from experiments.benchmark import routings as routed_layers
from experiments.benchmark.output import Row, faster
from experiments.benchmark.timing import Measure, keras_ways

SHAPES = ((128, 8, 10, 12), (1152, 8, 10, 16))
SVM_IMAGES = 10_000
FEW_ROUNDS = 3
STARTS = 3

routings, capsnet, estimators = routed_layers.rows, routed_layers.capsnet, estimator_calls.rows
fit, stock = fits.rows, stock_layers.rows


def _floor(count: int, product: Measure) -> tuple[str, Measure]:
    """Returns the time of `count` multiply-adds at the rate of the large matrix `product`."""
    rate = 2 * sides.SQUARE**3 / product.median / 1e6
    times = np.array(product[:3]) * count / sides.SQUARE**3
    return f"its {count / 1e9:.2f} G multiply-adds at {rate:.0f} GFLOP/s", Measure(*times.tolist())


def layers(options: Any) -> list[Row]:
    rows, others = [], {"textbook": "a textbook einsum layer"}
    others |= {options.baseline: options.baseline} if options.baseline else {}
    for shape in SHAPES:
        builders = {
            kind: keras_ways(partial(sides.layer, kind, shape)) for kind in ("ours", *others)
        }
        torch = {
            name: {
                how: partial(peers.torch_layer, name, shape, how != "eager", options.threads)
                for how in ("eager", "torch.compile")
            }
            for name in options.torch_baseline or ()
        }
        times = timing.fastest(
            builders | torch, options.rounds, 1, {"product": sides.square_product()}
        )
        title, ours = "DigitCaps {}×{} → {}×{}".format(*shape), times["ours"]
        rows.append(Row(title, ours, *_floor(sides.layer_multiply_adds(shape), times["product"])))
        rows += [faster(title, ours, name, times[kind]) for kind, name in others.items()]
        rows += [faster(title, ours, name, times[name]) for name in torch]
    sizes = {
        str(n): keras_ways(partial(sides.layer, "ours", (n, *SHAPES[0][1:]))) for n in (1280, 128)
    }
    many, few = timing.fastest(sizes, options.rounds).values()
    return [*rows, Row("DigitCaps, 1280 children", many, "128 children", few)]


def cvl(options: Any) -> list[Row]:
    source = options.dataset, options.data_dir
    builders = {kind: keras_ways(partial(sides.cvl_steps, kind, *source)) for kind in sides.LAYERS}
    times = timing.fastest(
        builders, options.rounds, sides.STEPS, {"product": sides.square_product()}
    )
    count = sides.cvl_multiply_adds(data.load(Config(dataset=source[0]), source[1]).train.shape)
    return [
        Row("A CVL step", times["ours"], *_floor(count, times["product"])),
        faster("A CVL step", times["ours"], "a textbook step", times["textbook"]),
    ]


def bcaps(options: Any) -> list[Row]:
    rows = []
    for size in (2, 10):
        builders = {
            encoder: keras_ways(
                partial(sides.bcaps_steps, encoder, size, options.dataset, options.data_dir)
            )
            for encoder in ("capsule", "dense")
        }
        ours, dense = timing.fastest(builders, options.rounds, sides.STEPS).values()
        rows.append(Row(f"A B-Caps step, L = {size}", ours, "the VAE's step", dense))
    return rows


def start(options: Any) -> list[Row]:
    """Returns the seconds before a CVL run's first step, alone and as a study's later seed."""
    with tempfile.TemporaryDirectory() as compiled:
        first, *later = (
            cli.start(options.dataset, options.data_dir, options.threads, seed, compiled)
            for seed in range(STARTS)
        )
    return [
        Row(
            f"Before the first step of a later seed: {stage}",
            Measure.of([each[stage] for each in later], "s"),
            "the first seed",
            Measure.of([first[stage]], "s"),
        )
        for stage in first
    ]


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
    times = timing.interleaved(calls, min(options.rounds, FEW_ROUNDS), warm_up=0)
    np.testing.assert_array_equal(labels["ours"], labels["svc"])
    title = f"SVM prediction, {len(test):,} images, {len(svc.support_):,} support vectors"
    return [faster(title, Measure.of(times["ours"]), "SVC.predict", Measure.of(times["svc"]))]


def _epoch_row(title: str, run: cli.Training) -> Row:
    """Compares mean times, because only every tenth epoch logs histograms and pictures."""
    whole = Measure.of(run.epochs, "s", "mean", run.peak_mb)._replace(median=run.epochs.mean())
    steps = Measure.of(run.steps, "s", "mean")._replace(median=run.steps.mean())
    return Row(f"An epoch of {title} by the command line", whole, "its steps", steps)


def _templates_row(templates: cli.Training, paper: cli.Training) -> Row:
    """Compares two default runs. CVL's later epochs are taken to last as long as those timed."""
    later = CVLConfig().resolved().epochs - (cli.EPOCHS + 1)
    ours = Measure.of([templates.seconds], "s", "", templates.peak_mb)
    theirs = Measure.of([paper.seconds + later * paper.epochs.mean()], "s", "", paper.peak_mb)
    return Row("A default run of the templates preset", ours, "one of CVL, extrapolated", theirs)


def commands(options: Any) -> list[Row]:
    flags = [f"--dataset={options.dataset}", f"--threads={options.threads}"]
    flags += [f"--data_dir={options.data_dir}"] if options.data_dir else []
    templates = cli.train("cvl", [*flags, "--preset=templates"])
    flags.append(f"--epochs={cli.EPOCHS + 1}")
    runs = {"CVL": cli.train("cvl", flags), "B-Caps": cli.train("bcaps", flags)}
    rows = [_epoch_row(title, run) for title, run in runs.items()]
    rows.append(_templates_row(templates, runs["CVL"]))

    full = runs["B-Caps"]
    tenth = cli.train("bcaps", [*flags, f"--train_size={full.images // 10}", "--xla"])
    many, few = (Measure.of(run.steps, "s", "", run.peak_mb) for run in (full, tenth))
    return [*rows, Row(f"B-Caps' steps on {full.images:,} images", many, "a tenth", few)]


def backbone(options: Any) -> list[Row]:
    times = timing.interleaved(clustering.backbones(options.threads), options.rounds)
    ours, theirs = map(Measure.of, times.values())
    return [faster("DINOv2-small, 8 pictures", ours, "transformers on PyTorch", theirs)]


def photos(options: Any) -> list[Row]:
    with tempfile.TemporaryDirectory() as out:
        run = partial(clustering.command, Path(options.photos), Path(out))
        first, again = run(), run("--num_clusters=7")
        count = len(Path(out, "clusters.csv").read_bytes().splitlines()) - 1
    title = f"capsules-cluster on {count:,} photographs, again with another count"
    return [Row(title, again, "the first run", first)]


def decoding(options: Any) -> list[Row]:
    rows = []
    for suffix, calls in clustering.large_files(Path(options.large_photos)).items():
        times = timing.interleaved(calls, min(options.rounds, FEW_ROUNDS), warm_up=1).values()
        ours, plain = (Measure.of(np.divide(each, clustering.LARGE_FILES)) for each in times)
        title = f"Reading and embedding a large {suffix} file"
        rows.append(faster(title, ours, "Pillow, and then the same backbone", plain))
    return rows


def library(options: Any) -> list[Row]:
    many, few = map(clustering.on_cached_pictures, (200_000, 20_000))
    return [Row("capsules-cluster on 200,000 cached pictures", many, "20,000", few)]


def vectors(options: Any) -> list[Row]:
    many, few = map(clustering.on_vectors, (100_000, 10_000))
    return [Row("capsules-cluster on 100,000 vectors", many, "10,000", few)]
