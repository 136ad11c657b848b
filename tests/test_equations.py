"""An edit of any function that the manual's equation tables link to decides the next result."""

import functools
import inspect
import logging
import pkgutil
import re
import types
from pathlib import Path

import keras
import numpy as np
import pytest

from bcaps import BCapsConfig
from bcaps.evaluation.svm import SVM
from common import tuning
from common.data.images import to_unit
from common.layers import DigitCaps
from cvl import CVL, CVLConfig, losses
from cvl.config import KMeansConfig
from cvl.evaluation import kmeans
from experiments import fingerprint
from tests import helpers
from tests.gradients import normal, pulled_back
from tests.helpers import ROOT, TINY_BCAPS, TINY_CVL, close, dataset

DATA = dataset(12, (7, 7, 1))


def task_of(model):
    if model == "bcaps":
        return helpers.task(BCapsConfig(**TINY_BCAPS, batch_size=6), DATA)
    return helpers.task(CVLConfig(**TINY_CVL, preset=model, batch_size=6), DATA)


def training(model):
    """Returns what a step logs, and the weights that it leaves."""
    task, pixels = task_of(model), to_unit(DATA.train.pixels)
    guide = {"sources": pixels[:, None], "clusters": DATA.train.labels[:, None]}
    logs = task.model.train_step(guide if model == "guided" else pixels)
    return [list(logs.values()), task.model.get_weights()]


@functools.cache
def untrained(model):
    return task_of(model)


def reconstruction_scores():
    svm = SVM.fit(DATA.train.flat(), DATA.train.labels, 10.0, 0.1)
    task = untrained("bcaps")
    task._svm = svm
    return task.evaluate()[0]


def clusters():
    model = untrained("paper").model
    return model.assign(to_unit(DATA.test.pixels), lambda x: [np.array(model(x))]).clusters


def routed(routing):
    layer = DigitCaps(2, 3, routing=routing, kernel_initializer=keras.initializers.HeNormal(0))
    inputs = normal(np.random.default_rng(0), 2, 3, 2)
    layer.build(inputs.shape)
    return keras.tree.map_structure(np.array, helpers.in_mode("xla", layer)(inputs))


RESULTS = {
    "cvl": functools.partial(training, "paper"),
    "guided": functools.partial(training, "guided"),
    "bcaps": functools.partial(training, "bcaps"),
    "clusters": clusters,
    "errors": lambda: untrained("paper").model.errors(
        np.ones((1, 3, 5), "f"), np.ones((1, 49), "f")
    ),
    "kmeans": lambda: kmeans.evaluate(KMeansConfig(kmeans_starts=2, tsne_images=0), DATA)[0],
    "scores": reconstruction_scores,
    "test_mse": lambda: helpers.task(BCapsConfig(**TINY_BCAPS), DATA, xla=True).monitor(),
    **{name: functools.partial(routed, name) for name in ("attention", "em", "variational")},
}
HALVED = "return ", "return 0.5 * "
# Each function, the results that must follow it, and its text before and after the edit.
EDITS = [
    ("cvl.sampling:multinoulli", "cvl", ">= threshold", "< threshold"),
    ("cvl.sampling:mix", "cvl", *HALVED),
    ("common.layers.digit_caps:DigitCaps.votes", "cvl bcaps", "self.kernel)", "2 * self.kernel)"),
    ("common.layers.digit_caps:DigitCaps.route", "cvl", *HALVED),
    ("common.layers.digit_caps:DigitCaps.call", "bcaps", *HALVED),
    ("common.layers.digit_caps:CapsuleLengths.call", "bcaps", *HALVED),
    ("common.layers.routing.dynamic:dynamic_routing", "cvl bcaps", "= squash(", "= 0.5 * squash("),
    (
        "common.layers.routing.attention:AttentionRouting.route",
        "attention",
        "+ self.pr",
        "+ 1 + self.pr",
    ),
    ("common.layers.routing.attention:exponential_squash", "attention", *HALVED),
    ("common.layers.routing.mixture:MixtureRouting.route", "em", "distances / 2", "9 * distances"),
    ("common.layers.routing.mixture:weighted_sums", "em", "ops.square(votes)", "votes**4"),
    ("common.layers.routing.em:EMRouting.fit_parents", "em", "1 / variance", "9 / variance"),
    ("common.layers.routing.variational:digamma", "variational", *HALVED),
    ("common.layers.vectors:squash", "cvl", *HALVED),
    ("common.layers.vectors:length", "bcaps", "= scale *", "= 2 * scale *"),
    ("cvl.networks:encoder", "cvl", "config.routings", "1"),
    ("cvl.networks:decoder", "cvl", '"relu"', '"tanh"'),
    ("cvl.losses:squared_errors", "cvl guided errors", *HALVED),
    ("cvl.losses:winners", "cvl", "argmin", "argmax"),
    ("cvl.losses:reconstruction_loss", "cvl", *HALVED),
    ("cvl.losses:target_distribution", "cvl", *HALVED),
    ("cvl.losses:activation_loss", "cvl", *HALVED),
    ("cvl.losses:batch_prototypes", "cvl", "* capsules", "* (capsules + 1)"),
    ("cvl.losses:soft_assignments", "cvl", "/ 2.0", "* 20.0"),
    ("cvl.losses:sharpened", "cvl", "ops.square(q)", "q**9"),
    ("cvl.losses:clustering_loss", "cvl", "p / q", "2 * p / q"),
    ("cvl.losses:similarity_loss", "cvl", *HALVED),
    ("cvl.boosting:coefficients", "cvl", "1.0 - ops.softmax(logits)", "ops.softmax(9 * logits)"),
    ("cvl.boosting:mean_ranks", "cvl", *HALVED),
    ("cvl.boosting:updated_logits", "cvl", *HALVED),
    ("cvl.prototypes:Assignment.of", "clusters", "argmax", "argmin"),
    ("cvl.evaluation.kmeans:evaluate", "kmeans", "KMeans(count", "KMeans(2"),
    ("bcaps.networks:encoder", "bcaps", "flat, seeds", "2 * flat, seeds"),
    ("bcaps.networks:decoder", "bcaps", '"relu"', '"tanh"'),
    ("bcaps.statistics:BatchNorm.call", "bcaps", *HALVED),
    ("bcaps.statistics:moments", "bcaps", "ops.square", "ops.abs"),
    ("bcaps.sampling:Sampler.call", "bcaps", *HALVED),
    ("bcaps.losses:kl_loss", "bcaps", *HALVED),
    ("bcaps.losses:reconstruction_loss", "bcaps", *HALVED),
    ("bcaps.evaluation.scores:mse", "scores test_mse", *HALVED),
    ("bcaps.evaluation.scores:ssim", "scores", *HALVED),
    ("bcaps.evaluation.metrics:evaluate", "scores", "float(f1", "1 + float(f1"),
    ("bcaps.evaluation.svm:SVM.predict", "scores", "argmax", "argmin"),
]


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Gives a function the code that it would have if its file had been edited."""

    def apply(name, old, new):
        function = inspect.unwrap(pkgutil.resolve_name(name))
        function = getattr(function, "__func__", function)
        source, whole = inspect.getsource(function), Path(inspect.getfile(function))
        assert old in source
        text = whole.read_text("utf-8").replace(source, source.replace(old, new))
        (path := tmp_path / whole.name).write_text(text, "utf-8")
        code = compile(text, path, "exec")
        for part in function.__qualname__.split("."):
            inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
            code = next(each for each in inner if each.co_name == part)
        monkeypatch.setattr(function, "__code__", code)

    return apply


def numbers(result):
    return np.concatenate(
        [np.ravel(x).astype(float) for x in keras.tree.flatten(RESULTS[result]())]
    )


unedited_numbers = functools.cache(numbers)


@pytest.mark.parametrize(("name", "results", "old", "new"), EDITS, ids=[each[0] for each in EDITS])
def test_an_edit_changes_the_result(edit, name, results, old, new):
    before = {result: unedited_numbers(result) for result in results.split()}
    edit(name, old, new)
    for result, expected in before.items():
        assert not np.allclose(numbers(result), expected, 1e-4, 1e-5, equal_nan=True), result


@pytest.mark.parametrize("result", ["cvl", "guided", "bcaps"])
def test_without_an_edit_the_result_repeats(result):
    np.testing.assert_array_equal(numbers(result), unedited_numbers(result))


@pytest.mark.parametrize("page", ["cvl", "bcaps"])
def test_every_linked_function_is_among_those_edits(page):
    rows = re.findall(r"^\|.*", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.MULTILINE)
    linked = re.findall(r"\[`(\w+)`\]\(\.\./(\S+?)\.py\)", "".join(rows))
    edited = {re.sub(r"(:\w+)\.\w+", r"\1", name) for name, *_ in EDITS}
    assert len(linked) > 10
    assert {f"{path.replace('/', '.')}:{name}" for name, path in linked} <= edited


def test_an_edit_of_the_gradient_alone_counts_and_is_logged_once(edit, random, caplog):
    layer, inputs, cotangent = DigitCaps(2, 3), normal(random, 2, 4, 3), normal(random, 2, 2, 3)
    outputs, (gradient,) = pulled_back("eager", layer, [inputs], cotangent)
    name = "common.layers.routing.dynamic:dynamic_routing"
    edit(name, "softmax(logits,", "softmax(ops.stop_gradient(logits),")
    with caplog.at_level(logging.WARNING):
        same, (other,) = pulled_back("eager", layer, [inputs], cotangent)
        layer(inputs)
    close(same, outputs)
    assert not np.allclose(other, gradient, 1e-2)
    assert caplog.text.count(f"{name} has been edited") == 1


def test_a_comment_or_a_docstring_is_no_edit(edit):
    edit("cvl.losses:winners", '"""Eq. 8 and 21:', '# A note.\n    """Mine:')
    assert tuning.unedited(losses.winners)


def test_a_subclass_that_overrides_an_equation_gets_its_own(random):
    class Silent(DigitCaps):
        def votes(self, children):
            return 0 * super().votes(children)

    assert not np.any(Silent(2, 3)(normal(random, 2, 4, 3)))


@pytest.mark.parametrize("package", tuning.PACKAGES)
def test_the_tuned_forms_stand_for_todays_equations(package):
    advice = "Change the tuned form likewise, and then run python -m experiments.fingerprint"
    assert fingerprint.current(package) == tuning.recorded(package), advice


def test_unedited_models_run_every_tuned_form(monkeypatch):
    imported, outcomes = tuning._imported, {}

    def watched(form):
        def call(*args, **kwargs):
            result = imported(form)(*args, **kwargs)
            outcomes.setdefault(form, set()).add(result is not NotImplemented)
            return result

        return call

    monkeypatch.setattr(tuning, "_imported", watched)
    for result in ("cvl", "guided", "bcaps", "em", "variational", "attention"):
        RESULTS[result]()
    assert len(outcomes) == 3 and all(each == {True} for each in outcomes.values())


@pytest.mark.parametrize("middle", ["dense", "dropout", "batch norm"])
def test_a_deeper_decoder_takes_the_step_of_the_equation(middle):
    def decoder(config, shape, seeds):
        keras.utils.set_random_seed(0)
        extra = {
            "dense": keras.layers.Dense(4, "tanh"),
            "dropout": keras.layers.Dropout(0.5),
            "batch norm": keras.layers.BatchNormalization(),
        }
        stack = [keras.layers.Dense(6, "relu"), extra[middle], keras.layers.Dense(49, "sigmoid")]
        return keras.Sequential([keras.Input((config.capsule_dim,)), *stack])

    class Deeper(CVL):
        make_decoder = staticmethod(decoder)

    class Plain(Deeper):
        reconstruct = inspect.unwrap(CVL.reconstruct)

    def after_a_step(kind):
        model = kind(CVLConfig(**TINY_CVL, encoder_start="seeded"), (7, 7, 1))
        model.adapt(images := to_unit(DATA.train.pixels))
        model.compile(keras.optimizers.SGD(1.0))
        model.train_step(images)
        return model.get_weights()

    for tuned, plain in zip(after_a_step(Deeper), after_a_step(Plain), strict=True):
        close(tuned, plain, 1e-4)
