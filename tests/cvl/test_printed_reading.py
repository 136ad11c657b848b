"""`--reading=printed`: the equations as the paper prints them."""

import json
import math
import shlex

import numpy as np
import pytest
from absl.flags import FlagValues

from common.errors import ConfigError
from cvl import CVL, CVLConfig
from experiments import flags, report
from experiments.studies import STUDIES
from experiments.studies.plan import Plan

SUMS = ("pixel_reduction", "capsule_reduction", "clustering_reduction", "similarity_reduction")


@pytest.mark.parametrize("clusters", [10, 40])
def test_every_loss_is_summed_and_none_of_our_defaults_applies(clusters):
    config = CVLConfig(reading="printed", num_clusters=clusters).resolved((28, 28, 1))
    assert {getattr(config, name) for name in SUMS} == {"sum"}
    assert (config.prototype_floor, config.min_epoch_size, config.routings) == (0, 0, 3)
    assert CVLConfig.from_dict(config.to_dict()).resolved((28, 28, 1)) == config


def test_a_flag_overrides_the_reading():
    config = CVLConfig(reading="printed", pixel_reduction="mean", transform_std=0.2).resolved()
    assert (config.pixel_reduction, config.capsule_reduction) == ("mean", "sum")
    assert config.transform_std == 0.2


def test_another_preset_cannot_claim_to_be_printed():
    with pytest.raises(ConfigError, match="only with the preset paper"):
        CVLConfig(reading="printed", preset="guided")


def test_the_manuals_command_builds_the_wide_network_and_starts_it_as_keras_would():
    search = report.RECORDED / "search"
    command = (search / "README.md").read_text("utf-8").split("```")[-2].replace("\\\n", "")
    flags.define(values := FlagValues(), CVLConfig)
    values(shlex.split(command), known_only=True)
    model = CVL(flags.read(values, CVLConfig), (28, 28, 1))
    assert {getattr(model.config, name) for name in SUMS} == {"mean"}
    model.adapt(np.random.default_rng(0).random((8, 28, 28, 1)))
    transforms = model.encoder.layers[-1].get_transforms()
    parents, children, *sizes = transforms.shape
    recorded = json.loads((search / "wide.json").read_text())["runs"][0]
    assert children == recorded["primary_capsules"] == 1568
    limit = math.sqrt(6 / (parents * children * sum(sizes)))
    assert 0.99 * limit < np.abs(transforms).max() <= limit
    assert not any(np.any(weight.numpy()) for weight in model.weights if weight.name == "bias")


def test_the_flag_runs_the_configs_that_the_extras_record():
    flagged = Plan(STUDIES["cvl"], overrides={"reading": "printed", "tsne_images": 0})
    trained = {c for c in flagged.configs(extras=False).values() if c.model == "cvl"}
    extras = Plan(STUDIES["cvl"]).configs(extras=True)
    printed = [config for name, config in extras.items() if "_printed-" in name]
    assert set(printed) == trained
    assert [config.seed for config in printed] == sorted([*range(5)] * 5)


@pytest.mark.parametrize(
    ("reading", "expected"), [("prose", {"default", "prose"}), ("printed", {"printed", "code"})]
)
def test_in_the_demo_a_reading_reaches_the_paper_that_has_it(reading, expected):
    configs = Plan(STUDIES["demo"], overrides={"reading": reading}).configs(extras=False)
    papers = [c for c in configs.values() if getattr(c, "preset", "paper") == "paper"]
    assert {c.reading for c in papers if c.model != "kmeans"} == expected
