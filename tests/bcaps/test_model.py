import dataclasses
import inspect
import math

import keras
import numpy as np
import pytest
from scipy import stats

from bcaps import BCaps, BCapsConfig, statistics
from bcaps.sampling import standard_normal
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.bcaps.report import printed_count
from tests import reference
from tests.gradients import check_gradients, randomised, steps_taken
from tests.helpers import MODES, TINY_BCAPS, close, in_mode

CASES = [
    *((mode, {}) for mode in MODES),
    ("eager", {"sampling": "batch_statistics", "sigma": "log_variance"}),
    ("eager", {"sampling": "shifted_normal", "batch_norm": "description", "kl_weight": 0.3}),
    ("eager", {"sampling": "standard_normal", "pixel_reduction": "mean"}),
    ("xla", {"encoder": "dense"}),
    ("eager", {"encoder": "dense", "sampling": "data_driven", "sigma": "std"}),
    ("eager", {"encoder": "dense", "sampling": "none", "kl_weight": 0}),
]


@pytest.mark.parametrize(("mode", "settings"), CASES)
def test_a_step_matches_the_equations_in_value_and_gradient(random, mode, settings):
    model = BCaps(BCapsConfig(**TINY_BCAPS, **settings), (3, 4, 1))
    config = model.config
    before = randomised(random, model)
    images = random.random((9, 12), np.float32)
    draws = stats.norm.ppf(model.draw((9, 2)))

    found = in_mode(mode, model.train_step)(images.reshape(9, 3, 4, 1))

    for name, value in reference.bcaps_step(config, before, images, draws).items():
        assert float(found[name]) == pytest.approx(value, rel=1e-4), name

    def loss(*weights):
        return sum(reference.bcaps_step(config, weights, images, draws).values())

    check_gradients(random, loss, before, steps_taken(model, before), 2e-3)


@pytest.mark.parametrize("model", bcaps_study.TABLE_II, ids=lambda model: model.label)
def test_the_encoders_have_the_sizes_of_table_ii(model):
    for size, printed in zip(bcaps_study.EVEN_SIZES, bcaps_study.TABLE_II[model], strict=True):
        weights = BCaps(model.run(size).config).encoder.trainable_weights
        count, unit = printed_count(printed)
        assert abs(sum(math.prod(weight.shape) for weight in weights) - count) < unit


def test_explicit_settings_override_an_encoders_defaults():
    readings = [
        BCapsConfig(),
        BCapsConfig(encoder="dense"),
        BCapsConfig(encoder="dense", sigma="std"),
    ]
    assert [(config.sampling, config.sigma) for config in map(BCapsConfig.resolved, readings)] == [
        ("batch_statistics", "log_variance"),
        ("standard_normal", "log_variance"),
        ("standard_normal", "std"),
    ]


def test_a_reading_fills_what_is_unset_and_replace_switches_it():
    def fields(config):
        config = config.resolved()
        return config.pixel_reduction, config.amsgrad, config.batch_norm, config.sampling

    prose = BCapsConfig(reading="prose")
    assert fields(prose) == ("mean", False, "description", "data_driven")
    code = dataclasses.replace(prose, reading="code", amsgrad=False)
    assert fields(code) == ("sum", False, "capsule", "batch_statistics")
    assert fields(BCapsConfig(reading="code", encoder="dense"))[-1] == "standard_normal"


def test_the_expected_z_of_eq_4_is_mu_times_one_plus_sigma(random):
    model = BCaps(BCapsConfig(**TINY_BCAPS, reading="mixed"), (3, 4, 1))
    images = 7 * random.random((5, 12))
    mu, sigma = model.moments(images)
    np.testing.assert_allclose(model.encode(images), mu * (1 + sigma), rtol=1e-6)


def test_outside_training_an_image_does_not_depend_on_its_batch(random):
    model = BCaps(BCapsConfig(**TINY_BCAPS, sampling="batch_statistics"), (3, 4, 1))
    model.compile("adam")
    images = random.random((9, 3, 4, 1), np.float32)
    assert np.isfinite(model.fit(images, batch_size=4, verbose=0).history["loss"]).all()
    draws = np.ones((9, 2), np.float32)
    close(model.encode(images[:1], draws[:1]), model.encode(images, draws)[:1])


def test_draws_are_normal_fresh_at_each_step_and_finite_at_both_ends():
    model = BCaps(BCapsConfig(**TINY_BCAPS), (3, 4, 1))
    model.compile("adam")
    first = standard_normal(model.draw((5000,)))
    model.optimizer.iterations.assign_add(1)
    both = np.concatenate([first, standard_normal(model.draw((5000,)))])
    assert stats.kstest(both, "norm").pvalue > 0.01
    assert len(np.unique(both)) > 9950
    assert np.isfinite(standard_normal(np.float32([0, 1 - 2**-23]))).all()


class PlainBatchNorm(statistics.BatchNorm):
    call = inspect.unwrap(statistics.BatchNorm.call)


@pytest.mark.parametrize("kind", [PlainBatchNorm, statistics.BatchNorm], ids=["plain", "fast"])
def test_without_debiasing_batch_norm_is_that_of_keras(random, kind):
    ours, theirs = kind(1, 0.9, debias=False), keras.layers.BatchNormalization(1, 0.9)
    debiased = kind(1, 0.9, debias=True)
    x = random.normal(3, 2, (8, 3, 4)).astype(np.float32)
    for _ in range(3):
        close(ours(x, training=True), theirs(x, training=True))
        trained = debiased(x, training=True)
    close(ours(x), theirs(x))
    close(debiased(x), trained)
