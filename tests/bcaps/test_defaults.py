"""The defaults for small sets, and what they leave alone."""

import dataclasses
import shutil

import numpy as np
import pytest

from bcaps import BCapsConfig
from common import files
from common.errors import UserError
from common.runs.folder import RunFolder
from common.runs.migrate import migrate
from common.training import loop
from experiments.studies import STUDIES
from experiments.studies.plan import Plan
from tests.helpers import FIXTURES, TINY_BCAPS, dataset, task


@pytest.mark.parametrize(
    ("settings", "images", "passes", "rate"),
    [
        ({}, 400, 7, 1e-4),
        ({}, 2560, 1, 1e-3),
        ({"epochs": 100}, 400, 1, 1e-3),
        ({"learning_rate": 0.01}, 400, 7, 0.01),
        ({"min_epoch_size": 0}, 400, 1, 1e-3),
        ({"encoder": "dense"}, 400, 1, 1e-3),
        ({"dataset": "mnist", "train_size": 400}, 400, 7, 1e-4),
    ],
)
def test_a_small_set_is_repeated_at_a_lower_rate(settings, images, passes, rate):
    config = BCapsConfig(**{"dataset": "faces"} | settings).resolved()
    assert (config.epochs, config.passes(images), config.rate(images)) == (100, passes, rate)
    assert config.resolved() == BCapsConfig.from_dict(config.to_dict()) == config


def test_training_takes_that_rate():
    """Adam's first step moves each weight that has a gradient by exactly the learning rate."""
    config = BCapsConfig(**TINY_BCAPS, dataset="faces").resolved()
    one_step = task(dataclasses.replace(config, epochs=1, min_epoch_size=48), dataset(24))
    before = one_step.model.decoder.layers[-1].bias.numpy()
    loop.fit(one_step)
    moves = np.abs(one_step.model.decoder.layers[-1].bias.numpy() - before)
    assert np.median(moves) == pytest.approx(1e-4, rel=0.01)


def test_the_default_reading_is_the_authors_code_with_statistics_that_suit_a_short_run():
    config = BCapsConfig().resolved()
    assert (config.sampling, config.sigma) == ("batch_statistics", "log_variance")
    assert config.statistics_debias


def test_the_papers_protocol_has_none_of_it():
    configs = Plan(STUDIES["bcaps"]).configs(extras=True).values()
    found = {(c.epochs, c.learning_rate, c.min_epoch_size, c.small_set_rate) for c in configs}
    assert found == {(100, 1e-3, 0, None)}


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_that_began_without_them_goes_on_so(version, tmp_path):
    source = FIXTURES / f"format-{version}" / "bcaps-stopped"
    folder = RunFolder(shutil.copytree(source, tmp_path / "run"))
    stored = files.read_json(folder.config)
    stored["config"]["epochs"] = 100
    files.write_json(folder.config, stored)
    unset = BCapsConfig.names() - {"epochs", "learning_rate", "min_epoch_size"}
    given = {name: value for name, value in stored["config"].items() if name in unset}
    assert BCapsConfig(**given).resolved().small_set_rate
    begun = BCapsConfig.from_dict(migrate(stored)["config"]).resolved()
    assert folder.check(BCapsConfig(**given)) == begun
    with pytest.raises(UserError, match="min_epoch_size is 0 there and 99 here"):
        folder.check(BCapsConfig(**given, min_epoch_size=99))
