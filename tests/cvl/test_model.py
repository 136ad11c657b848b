import keras
import numpy as np
import pytest
import tensorflow as tf

from cvl import CVL, CVLConfig, boosting, losses, sampling, schedule
from tests import reference
from tests.gradients import check_gradients, randomised, steps_taken
from tests.helpers import MODES, TINY_CVL, close, in_mode

OTHER_READINGS = {
    "alpha": (0.5, 0.3, 0.2),
    "pixel_reduction": "sum",
    "capsule_reduction": "sum",
    "clustering_reduction": "sum",
    "similarity_reduction": "sum",
    "prototype_weights": "uniform",
    "target_gradient": True,
    "boost_loss": True,
    "prototype_floor": 0.0,
    "mix_channels": True,
}
LAMBDAS = {"lambda_reconstruction": 0.1, "lambda_activation": 2, "lambda_similarity": 3}
CASES = [
    *((mode, {}) for mode in MODES),
    ("eager", OTHER_READINGS),
    ("eager", {**LAMBDAS, "lambda_clustering": 5000, "prototype_gradient": False}),
    ("eager", {"lambda_clustering": 5000}),
    ("eager", {"alpha": (1.0,), "boosting": False}),
]


@pytest.mark.parametrize(("mode", "settings"), CASES)
def test_a_step_matches_the_equations_in_value_and_gradient(random, mode, settings):
    model = CVL(CVLConfig(**TINY_CVL, **settings), (7, 6, 2))
    config = model.config
    before, logits = randomised(random, model), model.boost_logits.numpy()
    sources = random.random((6, len(config.alpha), 7, 6, 2), np.float32)
    picks = random.integers(len(config.alpha), size=(6, *model.picks_shape))

    found = in_mode(mode, model.train_step)({"sources": sources, "picks": picks})

    terms, ranks, frozen = reference.cvl_step(config, before, sources, picks, logits)
    for name, value in {**terms, "loss": sum(terms.values())}.items():
        assert float(found[name]) == pytest.approx(value, rel=2e-3, abs=1e-6), name
    close([found[f"mean_rank_{i}"] for i in range(3)], ranks)
    boosted = reference.boosted_logits(logits, ranks, config.boost_tolerance)
    close(model.boost_logits.numpy(), boosted if config.boosting else np.zeros(3))

    def loss(*weights):
        return sum(reference.cvl_step(config, weights, sources, picks, logits, frozen)[0].values())

    check_gradients(random, loss, before, steps_taken(model, before), 2e-3)


@pytest.mark.parametrize("alpha", [(0.7, 0.3), (0.5, 0.3, 0.2), (1.0,)])
def test_each_source_gets_its_share_of_the_pixels(alpha):
    picks = sampling.multinoulli(np.arange(1000, dtype=np.float32) / 1000 + 5e-4, alpha)
    close(np.bincount(picks) / 1000, alpha)


def test_a_prototype_that_nearly_cancels_gives_no_spike_in_the_gradient(random):
    prototypes = np.float32(random.normal(0, 0.2, (10, 12)))
    short = prototypes * np.float32([0.02] + [1] * 9)[:, None]

    def steepest(values, floor):
        with tf.GradientTape() as tape:
            tape.watch(values := tf.constant(values))
            loss = losses.similarity_loss(values, "mean", floor)
        return np.linalg.norm(tape.gradient(loss, values), axis=1).max()

    default = CVLConfig().resolved().prototype_floor
    assert steepest(short, 1e-7) > 20 * steepest(prototypes, 1e-7)
    assert steepest(short, default) < 2 * steepest(prototypes, default)


def test_boosting_follows_algorithm_1(random):
    for _ in range(50):
        logits, ranks = random.random(10), random.dirichlet(np.full(10, random.choice([0.1, 99])))
        found = boosting.updated_logits(np.float32(logits), np.float32(ranks), 0.05)
        close(found, reference.boosted_logits(logits, ranks, 0.05))


def test_the_schedule_is_that_of_keras(random):
    losses = 5 + np.round(random.normal(size=40), 1) * 1e-3 - np.arange(40) * 1e-4
    model = keras.Sequential()
    model.compile(keras.optimizers.Adam(1e-3))
    callback = keras.callbacks.ReduceLROnPlateau("loss", factor=0.95, patience=2)
    callback.set_model(model)
    for epoch, loss in enumerate(losses):
        callback.on_epoch_end(epoch, {"loss": loss})
        rate = schedule.plateau_rate(CVLConfig().resolved(), losses[: epoch + 1])
        assert rate == pytest.approx(float(model.optimizer.learning_rate), rel=1e-5)
    assert rate < 1e-3 == schedule.plateau_rate(CVLConfig(plateau=False).resolved(), losses)


def test_keras_fit_takes_plain_images_and_a_last_batch_of_one(random):
    model = CVL(CVLConfig(**TINY_CVL), (8, 8, 1))
    model.compile(keras.optimizers.Adam(0.02))
    images = np.float32(random.random((3, 8, 8, 1)) < 0.3)[np.arange(9) % 3]  # Three kinds.
    history = model.fit(images, batch_size=4, epochs=40, verbose=0).history
    assert history["loss"][-1] < 0.8 * history["loss"][0]
    assert history["reconstruction_loss"][-1] < 0.5 * images.var(axis=0).mean()  # The mean image's.


def test_the_seed_is_no_constant_of_the_step_so_that_runs_share_its_compilation():
    def constants(seed):
        model = CVL(CVLConfig(**TINY_CVL, seed=seed), (8, 8, 1))
        step = tf.function(model.test_step, autograph=False).get_concrete_function(
            tf.zeros((4, 8, 8, 1))
        )
        found = [op.get_attr("value") for op in step.graph.get_operations() if op.type == "Const"]
        return found, float(model.draw((1,), training=False)[0])

    (first, draw), (second, other) = constants(1), constants(2)
    assert first and first == second
    assert draw != other
