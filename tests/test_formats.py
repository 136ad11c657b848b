"""Folders that each format version wrote. Every release must open and resume them: never edit them.

`cvl` and `bcaps` are finished runs, with the estimator's outputs on the first digits. `*-stopped`
are the same runs after their first epoch.
"""

import pickle
import shutil

import numpy as np
import pytest
from sklearn.datasets import load_digits

import bcaps
import cvl
from common.config import Execution
from common.formats import FORMAT
from common.records import Record
from experiments import run
from tests.helpers import FIXTURES, close

pytestmark = [
    pytest.mark.parametrize("version", range(1, FORMAT + 1)),
    pytest.mark.parametrize("package", [cvl, bcaps], ids=["cvl", "bcaps"]),
]


def test_a_stored_model_and_its_pickle_predict_as_they_did(version, package):
    folder = FIXTURES / f"format-{version}" / package.__name__
    pickled = pickle.loads(folder.with_suffix(".pickle").read_bytes())
    for estimator in (package.load(folder), pickled):
        outputs = estimator.transform(load_digits().images[:5] / 16)
        close(outputs, np.loadtxt(folder.with_suffix(".txt")))


def test_a_stopped_run_resumes_to_the_same_result(version, package, tmp_path, monkeypatch):
    monkeypatch.setattr(run.devices, "configure", lambda threads: None)
    stored = FIXTURES / f"format-{version}" / package.__name__
    whole, kind = Record.read(stored), cvl.CVLConfig if package is cvl else bcaps.BCapsConfig
    folder = shutil.copytree(f"{stored}-stopped", tmp_path / "run")
    resumed = run.run(kind.from_dict(whole.config), Execution(), folder)
    assert resumed.history[0] == whole.history[0]  # Its seconds too: it was not trained again.
    close(resumed.curve("loss"), whole.curve("loss"), 1e-4)
