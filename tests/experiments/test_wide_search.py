import json

import numpy as np
import pytest
import tensorflow as tf

from cvl.config import PaperConfig
from cvl.model import CVL
from experiments import wide_search
from tests.helpers import ROOT, close, command, python, refuses, succeeds

pytestmark = pytest.mark.slow

ON_JAX = {"KERAS_BACKEND": "jax"}
ONE_STEP = """
import json, sys, jax, numpy as np
from common import data
from cvl.config import PaperConfig
from experiments.wide_search.training import Trainer
given, config = np.load(sys.argv[1]), PaperConfig.from_dict(json.loads(sys.argv[3]))
weights = [given[name] for name in given if name.startswith("arr_")]
step = jax.jit(jax.value_and_grad(Trainer(config, data.load(config)).loss, has_aux=True))
(loss, logits), gradients = step(weights, given["logits"], given["sources"], given["picks"])
np.savez(sys.argv[2], *gradients, loss=loss, logits=logits)
"""


def test_its_step_is_that_of_the_model(tmp_path):
    config = PaperConfig(dataset="digits", alpha=(0.5, 0.3, 0.2), **wide_search.SETTINGS)
    model, random = CVL(config, (8, 8, 1)), np.random.default_rng(0)
    batch = {
        "sources": random.random((16, 3, 8, 8, 1), "f"),
        "picks": random.integers(3, size=(16, 8, 8, 1)),
    }
    weights = [*model.encoder.weights, *model.decoder.weights]
    paths = tmp_path / "given.npz", tmp_path / "found.npz"
    np.savez(paths[0], *weights, logits=model.boost_logits, **batch)
    settings = json.dumps(model.config.to_dict())
    succeeds(python("-c", ONE_STEP, *paths, settings, cwd=ROOT, env=ON_JAX))

    with tf.GradientTape() as tape:
        step = model.forward(*model.sample(batch, training=True), training=True)
        loss = sum(model.loss_terms(step, training=True).values())
    model.rebalance(step)
    with np.load(paths[1]) as found:
        close(found["loss"], loss)
        close(found["logits"], model.boost_logits)
        for index, gradient in enumerate(tape.gradient(loss, weights)):
            close(found[f"arr_{index}"], gradient, 1e-3)


def test_it_records_each_run_and_overwrites_nothing(tmp_path):
    flags = "--dataset=digits", "--epochs=3", "--seeds=1"
    refuses(command("wide_search", *flags, cwd=tmp_path), "KERAS_BACKEND=jax")
    succeeds(command("wide_search", *flags, cwd=tmp_path, env=ON_JAX))
    runs = json.loads((tmp_path / "wide.json").read_text())["runs"]
    assert [len(run["alpha"]) for run in runs] == [2, 3]
    for run in runs:  # From this start, the loss falls only after some hundred steps.
        assert len(set(run["losses"])) == 3 and np.isfinite(run["losses"]).all()
        assert sum(run["metrics"]["cluster_sizes"]) == 359  # A fifth of the digits.
    refuses(command("wide_search", *flags, cwd=tmp_path, env=ON_JAX), "wide.json exists")
