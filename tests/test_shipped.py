"""The models inside the packages, and the recorded runs that they come from."""

import csv

import numpy as np
import pytest
from sklearn.datasets import load_digits

import bcaps
import cvl
from common import data, files
from cvl.evaluation.scores import accuracy
from experiments import report
from experiments.publish import shipped_runs
from experiments.report.results import Results
from experiments.studies.folder import StudyFolder
from tests.forks import forked
from tests.helpers import ROOT, SHARED, succeeds

SHIPPED = [(cvl, name) for name in ("mnist", "mnist-guided", "mnist-templates")]
SHIPPED += [(bcaps, "mnist"), (bcaps, "fashion_mnist")]


def stored(package, name):
    return files.read_json(ROOT / package.__name__ / "pretrained" / name / "result.json")


@pytest.mark.parametrize(("package", "name"), SHIPPED)
def test_a_shipped_model_is_the_recorded_run_that_the_manual_names(package, name):
    study = name.partition("-")[2] or package.__name__
    run = shipped_runs(Results(StudyFolder(report.RECORDED / study)))[name]
    assert stored(package, name)["metrics"] == run.metrics
    config = package.load(name).model_.config
    assert config == type(config).from_dict(run.config)


@pytest.mark.slow
@pytest.mark.parametrize(("package", "name"), SHIPPED)
def test_a_shipped_model_scores_as_its_record_says(package, name):
    if not (SHARED / name.partition("-")[0]).exists():
        pytest.skip("the full data sets are not beside this checkout")
    estimator, result = package.load(name), stored(package, name)
    images = data.load(estimator.model_.config, str(SHARED))
    assert images.digest == result["provenance"]["data_hash"]
    if package is cvl:
        found = accuracy(images.test.labels, estimator.predict(images.test.pixels))
        assert found == pytest.approx(result["metrics"]["accuracy_activation"], abs=5e-4)
    else:
        found = -estimator.score(images.test.pixels)
        assert found == pytest.approx(result["metrics"]["mse_expected"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "name"), [("mnist-cvl", "mnist"), ("mnist-guided",) * 2])
def test_predict_takes_a_shipped_models_name(tmp_path, flag, name):
    succeeds(forked("experiments.predict", f"--model={flag}", "--dataset=digits", cwd=tmp_path))
    with open(tmp_path / "predictions.csv") as file:
        clusters = [int(row["cluster"]) for row in csv.DictReader(file)]
    expected = cvl.load(name).predict(load_digits().images / 16)
    np.testing.assert_array_equal(clusters, expected)


def test_the_records_and_the_models_stay_within_their_sizes():
    def megabytes(pattern):
        return sum(path.stat().st_size for path in ROOT.glob(pattern) if path.is_file()) / 1e6

    assert 0 < megabytes("docs/results/**/*") < 25
    assert 0 < megabytes("*/pretrained/*/*") < 15
