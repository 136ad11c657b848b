"""Folders that each format version wrote. Every release must open and resume them: never edit them.

Each is a finished run, with the estimator's pickle and its outputs on the first digits. `*-stopped`
is the same run after its first epoch.
"""

import pickle
import shutil

import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits

import bcaps
import common.layers  # noqa: F401
import cvl
from bcaps.training import BCapsTask
from common.config import Execution
from common.errors import UserError
from common.files import FORMAT
from common.runs.record import Record
from experiments import run
from experiments.studies import STUDIES
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.folder import StudyFolder
from experiments.studies.plan import Plan
from tests.helpers import FIXTURES, close, untimed

STORED = sorted(path.with_suffix("") for path in FIXTURES.glob("format-*/*.pickle"))
NETWORKS = sorted(FIXTURES.glob("format-*/networks/*.keras"))
every_run = pytest.mark.parametrize("stored", STORED, ids=lambda p: f"{p.parent.name}/{p.name}")


@pytest.fixture(autouse=True)
def threads_and_views_left_alone(monkeypatch):
    monkeypatch.setattr(run.devices, "configure", lambda threads: None)
    monkeypatch.setattr("common.views.run.write", lambda *arguments: None)


def config_of(record, **changes):
    kind = cvl.CVLConfig if record.model == "cvl" else bcaps.BCapsConfig
    return kind.from_dict(record.config | changes)


def same_history(found, whole):
    for ours, theirs in zip(found.history, whole.history, strict=True):
        assert untimed(ours) == pytest.approx(untimed(theirs), rel=1e-3, abs=1e-5)


def test_every_format_has_its_fixtures():
    assert {path.parent.name for path in STORED} == {f"format-{n + 1}" for n in range(FORMAT)}


@every_run
def test_a_stored_model_and_its_pickle_predict_as_they_did(stored):
    package = cvl if Record.read(stored).model == "cvl" else bcaps
    pickled = pickle.loads(stored.with_suffix(".pickle").read_bytes())
    for estimator in (package.load(stored), pickled):
        outputs = estimator.transform(load_digits().images[:5] / 16)
        close(outputs, np.loadtxt(stored.with_suffix(".txt")))


@every_run
def test_keras_opens_a_stored_model(stored):
    ours = (cvl if Record.read(stored).model == "cvl" else bcaps).load(stored).model_
    model, images = keras.models.load_model(stored / "model.keras"), load_digits().images[:5] / 16
    assert type(model) is type(ours)
    close(model(images), ours(images))


@pytest.mark.parametrize("path", NETWORKS, ids=lambda p: f"{p.parents[1].name}/{p.stem}")
def test_a_saved_network_gives_the_outputs_that_it_gave(path):
    outputs = keras.models.load_model(path)(load_digits().images[:5, ..., None] / 16)
    close(np.reshape(outputs, (5, -1)), np.loadtxt(path.with_suffix(".txt")))


def score_with_the_stored_bias(monkeypatch, stored):
    """Compares B-Caps' weights before it is scored, and takes two of them from the stored model.

    Batch norm cancels the bias of a unit that is always active. Its gradient is then only rounding,
    which Adam scales up to whole steps, and the stored mean follows it. No loss in training depends
    on the two, but the scores of so short a run do.
    """
    evaluate = BCapsTask.evaluate

    def after_comparing(task):
        theirs = keras.models.load_model(stored / "model.keras")
        within = "" if task.model.config.encoder == "dense" else "decoder/"  # A VAE has it twice.
        for weight, value in zip(task.model.weights, theirs.get_weights(), strict=True):
            if weight.path.endswith((f"{within}hidden/bias", f"{within}batch_norm/stored/mean")):
                np.testing.assert_allclose(weight, value, atol=task.model.config.learning_rate)
                weight.assign(value)
            else:
                np.testing.assert_allclose(weight, value, atol=1e-5, err_msg=weight.path)
        return evaluate(task)

    monkeypatch.setattr(BCapsTask, "evaluate", after_comparing)


@pytest.mark.slow
@every_run
def test_a_stopped_run_resumes_to_the_same_result(stored, tmp_path, monkeypatch):
    score_with_the_stored_bias(monkeypatch, stored)
    whole, folder = Record.read(stored), shutil.copytree(f"{stored}-stopped", tmp_path / "run")
    resumed = run.run(config_of(whole), Execution(), folder)
    assert resumed.history[0] == whole.history[0]  # Its seconds too: it was not trained again.
    same_history(resumed, whole)
    scores = {name: value for name, value in whole.metrics.items() if isinstance(value, float)}
    assert {name: resumed.metrics[name] for name in scores} == pytest.approx(scores, rel=1e-3)


@pytest.mark.slow
@every_run
def test_its_settings_train_to_the_same_history_today(stored, tmp_path):
    whole = Record.read(stored)
    same_history(run.run(config_of(whole), Execution(), tmp_path), whole)


def test_the_command_that_began_a_run_goes_on_with_its_defaults(tmp_path):
    stored = FIXTURES / "format-1" / "cvl"
    whole, folder = Record.read(stored), shutil.copytree(f"{stored}-stopped", tmp_path / "run")
    unset = ("pixel_reduction", "transform_std", "alpha", "boosting", "prototype_floor")
    config = cvl.CVLConfig(**{k: v for k, v in whole.config.items() if k not in unset})
    assert config.resolved().pixel_reduction != whole.config["pixel_reduction"]
    same_history(run.run(config, Execution(), folder), whole)
    assert run.run(config, Execution(), folder).config["pixel_reduction"] == "sum"
    with pytest.raises(UserError, match="pixel_reduction is sum there and mean here"):
        run.run(config_of(whole, pixel_reduction="mean"), Execution(), folder)


def test_a_study_keeps_the_defaults_that_it_began_with(tmp_path):
    folder, plan = StudyFolder(tmp_path), Plan(STUDIES["cvl"])
    folder.write(Plan(STUDIES["cvl"], version=1), {})
    shutil.copytree(FIXTURES / "format-1" / "cvl-stopped", folder.run("any").path)
    kept = folder.check(plan)
    folder.write(kept, {})
    reductions = [p.config(p.study.runs[0]).pixel_reduction for p in (folder.read()[0], kept, plan)]
    assert reductions == ["sum", "sum", "mean"]


def test_a_study_of_format_2_still_finds_each_reading_in_its_own_folder():
    def names(version):
        plan, rows = Plan(STUDIES["bcaps"], version=version), bcaps_study.READINGS.values()
        return [plan.name(models[0].run()).split("-")[1] for models in rows]

    assert names(2) == ["bcaps_8_64_code", "bcaps_8_64_prose", "bcaps_8_64"]
    assert names(FORMAT) == ["bcaps_8_64", "bcaps_8_64_prose", "bcaps_8_64_mixed"]
