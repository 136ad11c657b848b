"""The generation study: its measures on sets whose answers are known, a run, and its pages."""

import dataclasses

import numpy as np
import pytest
from scipy import fft, linalg

from common.config import Execution
from common.errors import ConfigError
from common.runs.record import Record
from experiments import report, run
from experiments.report.results import Results
from experiments.studies import jobs
from experiments.studies.folder import StudyFolder
from experiments.studies.generation import claims, classifier, measures, protocol, small_sets
from experiments.studies.generation import report as content
from experiments.studies.plan import Plan
from tests.helpers import TINY_BCAPS, pictures

REAL = np.random.default_rng(0).normal(size=(400, 5)) * [1, 2, 3, 4, 0]  # One feature is dead.
RECORDED = StudyFolder(report.RECORDED / "generation")


def test_identical_sets_are_at_no_distance_and_cover_each_other():
    expected = {"frechet": 0, "precision": 1, "recall": 1}
    assert measures.compare(REAL, REAL[::-1]) == pytest.approx(expected, abs=1e-6)


def test_disjoint_sets_are_as_far_as_their_means_and_share_nothing():
    expected = {"frechet": 5 * 100**2, "precision": 0, "recall": 0}
    assert measures.compare(REAL, REAL + 100) == pytest.approx(expected)


def test_a_collapsed_set_is_precise_and_recalls_nothing():
    distance = np.square(REAL.mean(axis=0) - REAL[0]).sum() + REAL.var(axis=0, ddof=1).sum()
    found = measures.compare(REAL, np.tile(REAL[0], (400, 1)))
    assert found == pytest.approx({"frechet": distance, "precision": 1, "recall": 0}, abs=1.1 / 400)


def test_a_set_that_drops_one_of_two_modes_loses_half_its_recall():
    found = measures.compare(np.concatenate([REAL, REAL + 100]), REAL)
    assert (found["precision"], found["recall"]) == (1, 0.5)


def test_the_measures_are_those_of_their_definitions(random):
    x, y = (random.normal(size=(60, 3)) @ random.normal(size=(3, 3)) for _ in range(2))
    a, b = np.cov(x.T), np.cov(y.T)
    distance = np.square(x.mean(0) - y.mean(0)).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b))
    radii = [sorted(np.linalg.norm(x - each, axis=1))[3] for each in x]
    precision = np.mean([any(np.linalg.norm(x - each, axis=1) <= radii) for each in y])
    found = measures.compare(x, y)
    assert 0 < precision < 1
    assert (found["frechet"], found["precision"]) == pytest.approx((distance.real, precision))


def test_the_error_of_the_cosine_coefficients_is_that_of_the_decoded_pixels(random):
    spreads = random.uniform(0, 0.1, (4, 5, 3))
    spreads[0, 1, 0] = spreads[2, 0, 1] = 1
    coefficients = 0.3 + spreads * random.normal(size=(60, 4, 5, 3))
    kept = np.where(spreads == 1, coefficients[50:], coefficients[:50].mean(axis=0))
    images, decoded = (fft.idctn(x, axes=(1, 2, 3), norm="ortho") for x in (coefficients, kept))
    expected = np.square(decoded - images[50:]).mean()
    assert small_sets.cosine_error(images[:50], images[50:], 2) == pytest.approx(expected)


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(jobs.processes, "call", lambda function, *given: function(*given))
    monkeypatch.setattr(run.devices, "configure", lambda threads: None)
    monkeypatch.setattr("common.views.run.write", lambda *arguments: None)
    monkeypatch.setattr(classifier, "LEAST_STEPS", 60)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.slow
def test_a_run_waits_for_the_classifier_and_is_scored_in_its_features(tmp_path, in_this_process):
    small = {"dataset": "digits", "epochs": 1, "train_size": 300, "test_size": 100, **TINY_BCAPS}
    plan, folder = Plan(protocol.STUDY, True, small), StudyFolder(tmp_path)
    judge, _, vae, _ = jobs.missing(plan.configs(False), folder, Execution(), plan.study)
    assert vae.needs == (judge.name,)
    with folder.claim(plan):
        judge.work(1, None), vae.work(1, None)
    found = Record.read(vae.run.path).metrics
    assert found["classifier_accuracy"] > 0.7
    assert found["frechet_real"] < min(found["frechet_density"], found["frechet_prior"]) / 4
    table = str(*content.tables(Results(folder))["scores"].values())
    assert f"| VAE (prior) | ours | {found['frechet_prior']:.1f} |" in table
    assert "| B-Caps (density) | ours | – | – | – |" in table


@pytest.mark.slow
def test_a_finished_run_of_the_papers_study_is_not_trained_again(tmp_path, in_this_process):
    small = {"dataset": "digits", "epochs": 1, "train_size": 64, "test_size": 20, **TINY_BCAPS}
    plan, folder = Plan(protocol.STUDY, True, small), StudyFolder(tmp_path / "generation")
    config = list(plan.configs(False).values())[1]
    donor = run.run(config, Execution(), tmp_path / "bcaps" / "runs" / "any")
    judge, _, vae, _ = jobs.missing(plan.configs(False), folder, Execution(), plan.study)
    with folder.claim(plan):
        judge.work(1, None), vae.work(1, None)
    assert Record.read(vae.run.path).history == donor.history  # The seconds are equal too.


def test_images_without_labels_are_refused_at_the_start(tmp_path, in_this_process):
    np.save(path := tmp_path / "images.npy", pictures())
    plan = Plan(protocol.STUDY, True, {"dataset": str(path), **TINY_BCAPS})
    with pytest.raises(ConfigError, match="dataset must have labels"):
        jobs.missing(plan.configs(False), StudyFolder(tmp_path), Execution(), plan.study)


def test_a_lower_distance_and_a_higher_share_win():
    results = Results(RECORDED)
    for name, record in results.records.items():
        value = (record.config["encoder"] == "capsule") + record.config["seed"] / 100
        results.records[name] = dataclasses.replace(
            record, metrics=dict.fromkeys(record.metrics, value)
        )
    verdicts = [row.kind for table in claims.table(results).values() for row in table]
    assert verdicts == ["does not hold", "holds", "holds"] * 6 + ["undecided"] * 6
