"""The models and the commands under KERAS_BACKEND=jax, where TensorFlow cannot be imported."""

import ast
import json
import os

import keras
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from common.backend import internals, xla
from common.runs.record import Record
from tests import on_jax
from tests.helpers import ROOT, close, command, in_mode, python, refuses, succeeds, untimed


@pytest.fixture
def jax_alone(tmp_path):
    """The options of a process that has JAX and no TensorFlow."""
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    environment = {"KERAS_BACKEND": "jax", "PYTHONPATH": os.pathsep.join(map(str, (ROOT, site)))}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # These runs are nearly all compiling.
    return {"cwd": tmp_path, "env": environment}


@pytest.mark.slow
def test_jax_finishes_tensorflows_runs_alike_and_each_opens_the_others_models(tmp_path, jax_alone):
    ours, theirs = tmp_path / "tensorflow", tmp_path / "jax"
    records = {name: on_jax.trained(each, ours / name) for name, each in on_jax.CONFIGS.items()}
    found = json.loads(succeeds(python("-m", "tests.on_jax", ours, theirs, **jax_alone)))

    for name, expected in records.items():
        last = untimed(found["history"][name][-1])
        assert list(last) == list(untimed(expected.history[-1]))
        assert last == pytest.approx(untimed(expected.history[-1]), rel=1e-3, abs=1e-5)
        assert Record.read(theirs / name).provenance["backend"] == "jax"
        events = EventAccumulator(str(theirs / name / "tensorboard"), {"tensors": 0}).Reload()
        assert [event.step for event in events.Tensors("loss/total")][-1] == 2
        assert events.Tensors("reconstructions") and events.Tensors("gradient_norm/encoder")
    for key, folder in {"our outputs": theirs, "their outputs": ours}.items():
        for name, expected in on_jax.outputs(folder).items():
            close(found[key][name], expected, 1e-4)
    assert found["resumes"]
    programs, numbers = map(set, zip(*found["two seeds"], strict=True))
    assert (len(programs), len(numbers)) == (1, 2)
    expected = on_jax.with_keras()
    assert "regularisation_loss" in expected["fit"]
    for ours, theirs in zip(*map(keras.tree.flatten, (found["keras"], expected)), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.slow
def test_a_sweep_and_the_check_of_a_device_run_on_jax(tmp_path, jax_alone):
    flags = ["--dataset=digits", "--train_size=16", "--test_size=16", "--batch_size=16"]
    flags += ["--epochs=1", "--seeds=1", "--filters=4,4,8", "--out=sweep"]
    succeeds(command("sweep", *flags, **jax_alone))
    assert (tmp_path / "sweep" / "table.md").exists()
    checked = command("check_gpu", "--device=cpu:1", "--only=Length", "--steps=3", **jax_alone)
    assert "cpu:1 agrees" in succeeds(checked)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--dataset=digits", "--strategy=mirrored"], "a mirrored run needs TensorFlow"),
        (["--dataset=mnist"], "TFDS needs TensorFlow"),
    ],
)
def test_what_needs_tensorflow_says_so_in_one_line(flags, words, jax_alone):
    refuses(command("train_cvl", *flags, **jax_alone), words, "KERAS_BACKEND=tensorflow")


def test_a_back_end_that_is_not_installed_is_named(jax_alone):
    jax_alone["env"]["KERAS_BACKEND"] = "tensorflow"
    refuses(command("train_cvl", "--dataset=digits", **jax_alone), "tensorflow is not installed")


def test_both_back_ends_define_the_same_functions():
    def public(name):
        tree = ast.parse((ROOT / f"common/backend/on_{name}.py").read_bytes())
        named = (each.name for each in tree.body if hasattr(each, "name"))
        return {name for name in named if not name.startswith("_")}

    assert public("jax") == public("tensorflow") >= {"descend", "Stepper"}


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_the_private_interface_tells_xla_from_a_plain_graph(mode):
    told = []
    in_mode(mode, lambda x: told.append(xla.is_compiling()) or xla.barrier(x))(tf.ones(2))
    assert told == [mode == "xla"]


def test_the_other_private_interfaces_are_still_there():
    outer = keras.layers.TimeDistributed(inner := keras.layers.Dense(2))
    assert internals.sublayers(outer) == [inner]
    assert "AVX512BF16" in internals.processor_features()
    ones = tf.ones((1, 257), "bfloat16")  # That type cannot hold their sum.
    assert in_mode("xla", internals.float32_product)(ones, tf.transpose(ones)) == 257
