import json
import shutil

import numpy as np
import pytest

from bcaps import BCapsConfig
from common import files
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import Record
from cvl import CVLConfig
from tests.forks import forked
from tests.helpers import (
    TINY_BCAPS,
    TINY_CVL,
    as_flags,
    command,
    python,
    refuses,
    snapshot,
    start,
    succeeds,
    untimed,
    wait_for,
)

SMALL = {"dataset": "digits", "train_size": 129, "test_size": 40, "epochs": 30, "batch_size": 16}
FLAGS = {
    # A plateau at almost every epoch makes the schedule's state matter.
    "cvl": as_flags(SMALL | TINY_CVL | {"plateau_min_delta": 0.5}),
    "bcaps": as_flags(SMALL | TINY_BCAPS | {"sampling": "batch_statistics"}),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each model's run, once whole and once killed."""
    root = tmp_path_factory.mktemp("runs")
    for model, flags in FLAGS.items():
        module, killed = f"experiments.train_{model}", RunFolder(root / f"killed-{model}")
        succeeds(forked(module, *flags, "--threads=1", f"--out={root / model}"))
        with start("-m", module, *flags, "--threads=1", f"--out={killed.path}") as victim:
            wait_for(lambda: killed.epochs_done() >= 2 or victim.poll() is not None)  # noqa: B023
            victim.kill()
    return root


@pytest.mark.slow
@pytest.mark.parametrize("model", FLAGS)
def test_a_killed_run_resumes_to_the_same_bits(runs, model, tmp_path):
    whole, killed = RunFolder(runs / model), RunFolder(tmp_path / "moved")
    shutil.copytree(runs / f"killed-{model}", killed.path)
    assert 2 <= killed.epochs_done() < SMALL["epochs"]
    succeeds(forked(f"experiments.train_{model}", *FLAGS[model], f"--out={killed.path}"))
    a, b = (Checkpoint.read(run.checkpoint).arrays.values() for run in (whole, killed))
    assert [x.tobytes() for x in a] == [x.tobytes() for x in b]
    a, b = (Record.read(run.path) for run in (whole, killed))
    assert a.metrics == b.metrics
    assert [untimed(row) for row in a.history] == [untimed(row) for row in b.history]
    assert b.provenance["threads"] == 1


@pytest.mark.slow
def test_a_run_folder_holds_what_the_manual_says(runs):
    names = {"config.json", "history.csv", "arrays.npz", "checkpoint.npz", "model.keras"}
    names |= {
        "tensorboard",
        "figures",
        "gallery.html",
        "explorer.html",
        "result.json",
        "clusters.csv",
    }
    assert {path.name for path in (runs / "cvl").glob("[!.]*")} == names
    result = json.loads((runs / "cvl" / "result.json").read_text())
    assert list(result) == ["format", "model", "config", "metrics", "provenance"]
    assert Record.read(runs / "cvl").curve("learning_rate")[-1] < 1e-3


@pytest.mark.slow
def test_the_saved_models_give_the_recorded_scores_in_a_new_process(runs):
    program = """
import keras, numpy as np
from bcaps import BCaps
from cvl import CVL
from common import data
for name in ("cvl", "bcaps"):
    model = keras.models.load_model(f"{name}/model.keras")
    images = data.load(model.config).test.flat().reshape(-1, 8, 8, 1)
    outputs = model.predict(images, batch_size=7, verbose=0)
    np.save(name, np.linalg.norm(outputs, axis=-1) if name == "cvl" else outputs - images)
"""
    succeeds(python("-c", program, cwd=runs))
    clusters = np.load(runs / "cvl.npy").argmax(axis=1)
    np.testing.assert_array_equal(clusters, Record.read(runs / "cvl").arrays["clusters"])
    mse = Record.read(runs / "bcaps").metrics["mse_expected"]
    assert np.mean(np.load(runs / "bcaps.npy") ** 2) == pytest.approx(mse, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["cvl", "killed-cvl"])
def test_another_config_is_refused_and_the_folder_untouched(runs, folder):
    before, out = snapshot(runs / folder), f"--out={runs / folder}"
    refuses(command("train_cvl", *FLAGS["cvl"], "--seed=1", out), "seed is 0 there and 1 here")
    refuses(command("train_bcaps", *FLAGS["bcaps"], out), "holds a cvl run")
    assert snapshot(runs / folder) == before


@pytest.mark.slow
def test_a_folder_in_use_is_refused_and_untouched(runs):
    folder = runs / "killed-cvl"
    with files.locked(folder):
        before = snapshot(folder)
        refuses(command("train_cvl", *FLAGS["cvl"], f"--out={folder}"), folder, "in use")
        assert snapshot(folder) == before


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "history.csv").write_text("mine")
    refuses(command("train_cvl", "--dataset=digits", f"--out={tmp_path}"), "holds no run")
    assert list(snapshot(tmp_path).values()) == [b"mine"]


@pytest.mark.slow
def test_a_record_alone_is_a_finished_run_and_a_newer_format_is_refused(runs, tmp_path):
    Record.read(runs / "cvl").write(tmp_path)
    flags = (*FLAGS["cvl"], f"--out={tmp_path}")
    assert "accuracy_activation" in succeeds(command("train_cvl", *flags))
    assert not RunFolder(tmp_path).checkpoint.exists()
    result = tmp_path / "result.json"
    result.write_text(json.dumps(json.loads(result.read_text()) | {"format": 99}))
    refuses(command("train_cvl", *flags), result, "format 99", "upgrade")


@pytest.mark.parametrize(
    ("module", "flag"),
    [
        ("train_cvl", "--alpha=0.7,0.7"),
        ("train_cvl", "--alpha=a,b"),
        ("train_cvl", "--epochs=0"),
        ("train_cvl", "--epochs=many"),
        ("train_cvl", "--learning_rate=nan"),
        ("train_cvl", "--strides=2,2"),
        ("train_cvl", "--latent_dim=2"),
        ("train_bcaps", "--sampling=gaussian"),
        ("train_bcaps", "--threads=-1"),
        ("reproduce_cvl", "--alpha=0.6,0.4"),
        ("reproduce_cvl", "--seed=3"),
        ("reproduce_cvl", "--epochs=0"),
        ("reproduce_bcaps", "--latent_dim=3"),
        ("reproduce_bcaps", "--jobs=0"),
    ],
)
def test_a_bad_flag_is_named_before_tensorflow_loads(tmp_path, module, flag):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    refuses(command(module, "--dataset=digits", flag, cwd=tmp_path), flag[2:].split("=")[0])
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("kind", [CVLConfig, BCapsConfig])
def test_help_lists_every_field(kind):
    shown = succeeds(command(f"train_{kind.model}", "--help")).replace("[no]", "")
    assert [f.name for f in kind.fields() if f"--{f.name}:" not in shown] == []
