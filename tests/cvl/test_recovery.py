"""A run does not end while a capsule is stuck at full length."""

import logging

import numpy as np
import pytest

from common.layers import DigitCaps
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.training import loop
from cvl import CVLConfig
from cvl.evaluation import figures
from cvl.recovery import stuck_capsules
from tests import helpers
from tests.helpers import TINY_CVL, dataset, untimed

CLOSEST = np.arange(200) % 5


def healthy(closest):
    winning = np.random.default_rng(0).uniform(0.9, 0.99, (len(closest), 1))
    return np.where(np.eye(5)[closest], winning, 0.2)


def test_a_capsule_that_is_always_long_and_takes_images_is_stuck():
    lengths = healthy(CLOSEST)
    assert stuck_capsules(lengths, CLOSEST) == []
    lengths[:, 3] = 0.93
    assert stuck_capsules(lengths, CLOSEST) == [3]
    lengths[:, 3] = np.where(CLOSEST == 3, 0.95, 0.85)  # It is long, and takes nothing.
    assert stuck_capsules(lengths, CLOSEST) == []


def test_neither_a_huge_cluster_nor_a_model_of_long_capsules_is_stuck():
    huge = np.where(np.arange(200) < 190, 0, CLOSEST)
    assert stuck_capsules(healthy(huge), huge) == []
    assert stuck_capsules(np.tile([0.9, 0.9, 0.99, 0.9, 0.9], (200, 1)), CLOSEST) == []


def thrown(epochs, folder=None, **settings):
    """A task of two epochs whose capsule 1 is at full length in `epochs`, counted from 1."""
    config = CVLConfig(**TINY_CVL, epochs=2, batch_size=8, **settings)
    task = helpers.task(config, dataset(), False, folder)
    (layer,) = (layer for layer in task.model.encoder.layers if isinstance(layer, DigitCaps))
    examples = task.examples

    def spoiled(epoch):
        layer.bias.assign(np.broadcast_to([0, 50.0 * (epoch + 1 in epochs), 0], layer.bias.shape))
        return examples(epoch)

    task.examples = spoiled
    return task


@pytest.mark.parametrize(
    ("epochs", "settings", "trained"),
    [
        ({1}, {}, 2),
        ({2, 3}, {}, 4),
        ({2}, {"recovery_epochs": 0}, 2),
        ({2}, {"lambda_activation": 0}, 2),
    ],
)
def test_epochs_are_added_until_the_capsule_is_back(epochs, settings, trained, caplog):
    assert len(loop.fit(thrown(epochs, **settings))) == trained
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_capsule_that_stays_stuck_ends_in_a_warning(caplog):
    assert len(loop.fit(thrown(range(9), recovery_epochs=2))) == 4
    assert "Capsule 1 is long for nearly every image" in caplog.records[-1].getMessage()
    assert caplog.records[-1].levelno == logging.WARNING


def test_a_run_that_stopped_in_its_recovery_goes_on_alike(tmp_path):
    folder = RunFolder(tmp_path)
    loop.fit(thrown({2, 3}, folder, recovery_epochs=1))
    resumed = loop.fit(thrown({2, 3}), resume=Checkpoint.read(folder.checkpoint))
    assert list(map(untimed, resumed)) == list(map(untimed, loop.fit(thrown({2, 3}))))


def test_fig_7_draws_each_run_whole_and_the_mean_of_their_shared_epochs():
    def run(*scores):
        rows = [{"epoch": i + 1, "test_accuracy_activation": x} for i, x in enumerate(scores)]
        return Record("cvl", {}, {}, {}, rows, {})

    runs = [run(0.2, 0.1, 0.6), run(0.4, 0.5)]
    lines = figures.accuracy_curves(runs, runs[0]).axes[0].lines
    drawn = [np.round(line.get_ydata()).tolist() for line in lines]
    assert drawn == [[20, 10, 60], [40, 50], [30, 30], [20, 10, 60]]
