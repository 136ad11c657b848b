import json
import re

import numpy as np
import pytest

from common.runs.record import Record
from tests.helpers import ROOT, pictures, python, succeeds

slow = pytest.mark.slow


def example(name, *flags, cwd):
    return succeeds(python("-m", f"examples.{name}", *flags, cwd=cwd))


def test_each_is_short():
    lengths = [len(path.read_bytes().splitlines()) for path in ROOT.glob("examples/*.py")]
    assert 0 < max(lengths) < 80


@slow
def test_an_own_encoder_and_loss_are_swept_to_a_table_and_predict(tmp_path):
    example("own_encoder", "--epochs=2", "--seeds=1", "--train_size=200", cwd=tmp_path)
    sweep = tmp_path / "runs" / "own-encoder"
    assert re.findall(r"^([\d.]+) & 1 &", (sweep / "table.tex").read_text(), re.M) == ["0", "0.03"]
    runs = [sweep / "runs" / f"sparsity_{weight}-seed0" for weight in ("0", "0.03")]
    without, weighted = (Record.read(run).history[-1]["sparsity_loss"] for run in runs)
    assert without == 0 < weighted

    flags = ["-m", "experiments.predict", f"--model={runs[1]}", "--dataset=digits", "--split=test"]
    assert "--model_fn must be given" in python(*flags, cwd=tmp_path).stderr
    succeeds(python(*flags, "--model_fn=examples.own_encoder:build", cwd=tmp_path))
    clusters = np.loadtxt(tmp_path / "predictions.csv", int, delimiter=",", skiprows=1, usecols=1)
    assert (
        np.bincount(clusters, minlength=10).tolist()
        == Record.read(runs[1]).metrics["cluster_sizes"]
    )


@slow
def test_both_routings_learn_digits(tmp_path):
    found = re.findall(r"(\w+): accuracy ([\d.]+)", example("own_routing", cwd=tmp_path))
    assert [name for name, accuracy in found if float(accuracy) > 0.93] == ["dynamic", "cosine"]


@slow
def test_capsnet_has_the_papers_size_and_learns(tmp_path):
    images, labels = pictures(4, (28, 28)), np.arange(4)
    np.savez(tmp_path / "few.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    result = json.loads(
        example("capsnet", "--data=few.npz", "--epochs=3", cwd=tmp_path).splitlines()[-1]
    )
    assert round(result["parameters"] / 1e5) == 82  # Their Section 5 gives 8.2 million.
    assert result["losses"][-1] < result["losses"][0]
