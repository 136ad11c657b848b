"""Logical CPUs must be set before TensorFlow computes, so these tests run in processes."""

import shutil

import numpy as np
import pytest

from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import Record
from tests.forks import forked
from tests.helpers import FIXTURES, as_flags, close, succeeds

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("model", ["cvl", "bcaps", "guided"])
def test_steps_on_two_replicas_match_one_device(tmp_path, model):
    paths = tmp_path / "one.npz", tmp_path / "two.npz"
    succeeds(forked("tests.mirrored_steps", model, *paths))
    one, two = (list(np.load(path).values()) for path in paths)
    sums, mirrored_sums = one.pop(), two.pop()
    assert sums[0, -1] == 15
    np.testing.assert_allclose(mirrored_sums / 15, np.concatenate([sums / 15] * 2), atol=1e-5)
    still = sum(np.abs(single).max() <= 1e-4 for single in one)
    assert still == (model == "guided")  # It does not boost.
    for single, mirrored in zip(one, two, strict=True):
        assert len(mirrored) == 2
        np.testing.assert_allclose(mirrored, np.concatenate([single] * 2), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("model", ["cvl", "bcaps"])
def test_a_checkpoint_moves_from_one_device_to_two(tmp_path, model):
    run = RunFolder(shutil.copytree(FIXTURES / "format-2" / f"{model}-stopped", tmp_path / "run"))
    whole = Record.read(FIXTURES / "format-2" / model)
    flags = as_flags(whole.config)
    succeeds(
        forked(f"experiments.train_{model}", *flags, "--strategy=mirrored", f"--out={run.path}")
    )
    mirrored = Record.read(run.path)
    assert mirrored.provenance["device"].startswith("2 × ")
    close(mirrored.curve("loss"), whole.curve("loss"), 1e-4)
    # What it wrote is what one device writes, so it moves back as well.
    ours, theirs = (
        Checkpoint.read(folder / "checkpoint.npz").arrays
        for folder in (run.path, FIXTURES / "format-2" / model)
    )
    assert list(ours) == list(theirs)
    for name in ours:
        close(ours[name], theirs[name], 2e-2)
