"""The defaults for small sets, and what they leave alone."""

import shutil

import pytest

from bcaps import BCapsConfig
from common import files
from common.errors import UserError
from common.runs.folder import RunFolder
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
    assert task(BCapsConfig(**TINY_BCAPS, dataset="faces"), dataset()).learning_rate([]) == 1e-4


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
    given = {k: v for k, v in stored["config"].items() if k not in BCapsConfig.format_1}
    assert BCapsConfig(**given).resolved().small_set_rate
    assert folder.check(BCapsConfig(**given)) == BCapsConfig.from_dict(stored["config"]).resolved()
    with pytest.raises(UserError, match="min_epoch_size is 0 there and 99 here"):
        folder.check(BCapsConfig(**given, min_epoch_size=99))
