import dataclasses

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from bcaps import BCapsConfig
from common.data.images import Dataset
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.training import loop
from cvl import CVLConfig
from tests import helpers
from tests.gradients import steps_taken
from tests.helpers import TINY_BCAPS, TINY_CVL, close, dataset, untimed


def make(model, data, xla=False, folder=None, **settings):
    kind, tiny = (CVLConfig, TINY_CVL) if model == "cvl" else (BCapsConfig, TINY_BCAPS)
    return helpers.task(
        kind(**tiny, **{"epochs": 2, "batch_size": 8} | settings), data, xla, folder
    )


@pytest.mark.parametrize("model", ["cvl", "bcaps"])
def test_xla_and_the_graph_take_the_same_steps_on_uneven_chunks(monkeypatch, model):
    monkeypatch.setattr(
        "common.training.steps.CHUNK_BYTES", 2 * 8 * 64
    )  # Chunks of 16, 16 and 9 images.
    graph, xla = (make(model, dataset(41), xla) for xla in (False, True))
    histories = [loop.fit(task) for task in (graph, xla)]
    for task in (graph, xla):
        assert int(task.model.optimizer.iterations) == 12
        assert float(task.model.running.sums[-1]) == 41
    for a, b in zip(*histories, strict=True):
        assert untimed(a) == pytest.approx(untimed(b), rel=2e-3, abs=1e-6)


def test_labels_and_test_images_leave_the_weights_alone():
    data = dataset()
    shuffled = dataclasses.replace(data.train, labels=data.train.labels[::-1])
    a, b = make("cvl", data), make("cvl", Dataset(shuffled, dataset(seed=1).test))
    loop.fit(a), loop.fit(b)
    for x, y in zip(a.model.get_weights(), b.model.get_weights(), strict=True):
        np.testing.assert_array_equal(x, y)


def test_a_non_finite_loss_names_its_term_and_keeps_the_last_checkpoint(tmp_path):
    folder = RunFolder(tmp_path)
    task = make("bcaps", dataset(), folder=folder, encoder="dense", epochs=3)
    examples = task.examples

    def spoiled(epoch):
        if epoch == 1:
            task.model.encoder.get_layer("sigma").bias.assign([95.0, 95.0])  # exp overflows.
        return examples(epoch)

    task.examples = spoiled
    with pytest.raises(loop.Diverged, match=r"kl_loss became non-finite in epoch 2"):
        loop.fit(task)
    kept = Checkpoint.read(folder.checkpoint)
    assert len(kept.history) == folder.epochs_done() == 1
    assert all(np.isfinite(value).all() for value in kept.arrays.values())


def test_tensorboard_gets_scalars_each_epoch_and_pictures_each_tenth(tmp_path):
    folder = RunFolder(tmp_path)
    history = loop.fit(make("cvl", dataset(), folder=folder, epochs=11))
    events = EventAccumulator(str(folder.tensorboard), {"tensors": 0})
    events.Reload()
    steps = {tag: [e.step for e in events.Tensors(tag)] for tag in events.Tags()["tensors"]}
    terms = ("total", "reconstruction", "activation", "clustering", "similarity")
    scalars = ["learning_rate", "test/accuracy_activation", "boost_logit/2", "mean_rank/2"]
    scalars += ["test/ari", "test/nmi", "cluster_size/2", "gradient_norm/encoder"]
    scalars += ["coupling_entropy/class_caps", "couplings/class_caps", "activations/losing"]
    for tag in (*scalars, *(f"loss/{term}" for term in terms)):
        assert steps[tag] == list(range(1, 12))
    for tag in ("reconstructions", "prototypes", "encoder/class_caps/kernel"):
        assert steps[tag] == [10, 11]
    assert "_hparams_/session_start_info" in steps
    assert np.loadtxt(folder.tensorboard / "embeddings.tsv").shape == (24, 5)
    logged = events.Tensors("loss/total")[-1].tensor_proto.float_val
    close(list(logged), [history[-1]["loss"]])
    header, *rows = (folder.tensorboard / "labels.tsv").read_text().splitlines()
    assert (header, len(rows)) == ("label\tcluster\tsource", 24)


def test_the_logged_gradient_norm_of_one_step_is_that_of_its_gradient(tmp_path):
    folder, settings = RunFolder(tmp_path), {"epochs": 1, "batch_size": 24}
    loop.fit(make("bcaps", dataset(), folder=folder, **settings))
    events = EventAccumulator(str(folder.tensorboard), {"tensors": 0})
    events.Reload()
    logged = events.Tensors("gradient_norm/decoder")[0].tensor_proto.float_val
    twin = make("bcaps", dataset(), **settings)
    twin.model.compile(keras.optimizers.SGD(1.0))
    before = [weight.numpy() for weight in twin.model.decoder.trainable_weights]
    twin.model.train_step(next(twin.examples(0)) / np.float32(255))
    steps = steps_taken(twin.model.decoder, before)
    close(list(logged), [np.sqrt(sum(np.sum(x**2) for x in steps))], 1e-3)
