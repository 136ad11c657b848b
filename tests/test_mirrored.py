"""Logical CPUs must be set before TensorFlow computes, so these tests run in processes."""

import shutil

import numpy as np
import pytest

from common.checkpoints import Checkpoint
from common.records import Record
from common.runs import RunFolder
from tests.helpers import FIXTURES, ROOT, as_flags, close, command, python, succeeds

STEPS = """
import sys, keras, numpy as np
from common import devices
mirrors = devices.mirrored(2)
from bcaps import BCaps, BCapsConfig
from common import replicas, steps
from cvl import CVL, CVLConfig
from tests.helpers import TINY_BCAPS, TINY_CVL

def trained(devices):
    images = np.random.default_rng(0).integers(0, 256, (15, 2, 8, 8, 1), np.uint8)
    with replicas.scope(devices):
        if sys.argv[1] == "cvl":
            model = CVL(CVLConfig(**TINY_CVL, batch_size=7, lambda_clustering=100), (8, 8, 1))
        else:
            settings = {"sampling": "batch_statistics", "batch_size": 7}
            model = BCaps(BCapsConfig(**TINY_BCAPS, **settings), (8, 8, 1))
        model.compile(keras.optimizers.SGD(0.02))
        model.optimizer.build(model.trainable_weights)
    before = model.get_weights()
    # Batches of 7, 7 and 1: the replicas get 3 and 4 images, and at last one of them gets none.
    steps.stepper(model, xla=False)(images[:, 0])
    copies = model.distribute_strategy.experimental_local_results
    state = [*model.weights, model.running.sums]
    values = [np.array([copy.numpy() for copy in copies(each.value)]) for each in state]
    return [*(value - old for value, old in zip(values, before)), values[-1]]

np.savez(sys.argv[2], *trained(None))
np.savez(sys.argv[3], *trained(mirrors))
"""


@pytest.mark.parametrize("model", ["cvl", "bcaps"])
def test_steps_on_two_replicas_match_one_device(tmp_path, model):
    paths = tmp_path / "one.npz", tmp_path / "two.npz"
    succeeds(python("-c", STEPS, model, *paths, cwd=ROOT))
    one, two = (list(np.load(path).values()) for path in paths)
    assert one[-1][0, -1] == 15
    for single, mirrored in zip(one, two, strict=True):
        assert np.abs(single).max() > 1e-4
        assert len(mirrored) == 2
        np.testing.assert_allclose(mirrored, np.concatenate([single] * 2), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("model", ["cvl", "bcaps"])
def test_a_checkpoint_moves_from_one_device_to_two(tmp_path, model):
    run = RunFolder(shutil.copytree(FIXTURES / "format-1" / f"{model}-stopped", tmp_path / "run"))
    whole = Record.read(FIXTURES / "format-1" / model)
    flags = as_flags(whole.config)
    succeeds(command(f"train_{model}", *flags, "--strategy=mirrored", f"--out={run.path}"))
    mirrored = Record.read(run.path)
    assert mirrored.provenance["device"].startswith("2 × ")
    close(mirrored.curve("loss"), whole.curve("loss"), 1e-4)
    # What it wrote is what one device writes, so it moves back as well.
    ours, theirs = (
        Checkpoint.read(folder / "checkpoint.npz").variables
        for folder in (run.path, FIXTURES / "format-1" / model)
    )
    for a, b in zip(ours, theirs, strict=True):
        close(a, b, 2e-2)
