import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bcaps
from bcaps.generation.density import Density
from bcaps.generation.model import fit_density, sample_z
from common.errors import UserError
from tests.helpers import FIXTURES, TINY_BCAPS, close, pictures, write_pictures

X = pictures(30, (6, 7, 1))[..., 0]
KNOWN = Density(
    np.array([0.25, 0.75]),
    np.array([[0.0, 0.0], [0.2, 30.0]]),
    np.array([[[0.01, 0], [0.8, 0.6]], [[0.02, 0], [-1.0, 2.0]]]),
)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return bcaps.BCapsAutoencoder(epochs=1, settings=TINY_BCAPS, folder=folder).fit(X)


def test_the_log_density_is_that_of_scipys_gaussians():
    points = KNOWN.sample(50, np.random.RandomState(0))
    parts = (
        w * stats.multivariate_normal(m, f @ f.T).pdf(points)
        for w, m, f in zip(*vars(KNOWN).values(), strict=True)
    )
    close(KNOWN.log_density(points), np.log(sum(parts)))


def test_one_sided_a_low_last_value_counts_as_the_predicted_one():
    one = Density(np.ones(1), KNOWN.means[:1], KNOWN.factors[:1])
    points = np.array([[0.01, -5], [0.01, 0.8], [0.01, 5]])
    close(one.log_density(points, one_sided=True), one.log_density(points[[1, 1, 2]]))


def test_a_fit_to_its_own_samples_finds_a_mixture_again():
    units = np.array([0.1, 10])
    found = Density.fit(KNOWN.sample(4000, np.random.RandomState(0)), 0, units)
    order = found.weights.argsort()
    np.testing.assert_allclose(found.weights[order], KNOWN.weights, atol=0.02)
    np.testing.assert_allclose(found.means[order] / units, KNOWN.means / units, atol=0.02)
    np.testing.assert_allclose(found.factors[order], KNOWN.factors, rtol=0.1)


@pytest.mark.parametrize("count", [1, 2, 200])
def test_copies_of_one_image_give_a_density_around_it(count):
    density = fit_density(np.tile(np.float32([0.25, 0.5, -4]), (count, 1)), 0)
    np.testing.assert_allclose(
        sample_z(density, 9, np.random.RandomState(0)), [[0.25, 0.5]] * 9, atol=0.05
    )


def test_samples_follow_the_seed_and_the_codes_and_survive_storage(fitted):
    drawn = fitted.sample(500)
    assert drawn.shape == (500, 6, 7)
    assert not np.array_equal(drawn, fitted.sample(500, random_state=1))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).sample(500), drawn)
    decoded = fitted.inverse_transform(fitted.transform(X))
    assert np.abs(drawn.mean(0) - decoded.mean(0)).mean() < 0.2 * decoded.std(0).mean()
    assert drawn.std(0).mean() == pytest.approx(decoded.std(0).mean(), rel=0.25)


def test_a_run_shows_samples_and_its_density_is_that_of_its_images(fitted):
    events = EventAccumulator(str(fitted.folder / "tensorboard"))
    assert "samples" in events.Reload().Tags()["tensors"]
    assert 'alt="Sample 48"' in (fitted.folder / "explorer.html").read_text(encoding="utf-8")
    scores = fitted.score_samples(X)
    close(fitted.fit_density(X).score_samples(X), scores, 1e-3)


def test_interpolation_joins_two_reconstructions_along_a_line(fitted, tmp_path):
    a, b = fitted.transform(X[:2])
    expected = fitted.inverse_transform([a, 0.75 * a + 0.25 * b, b])
    path = write_pictures(tmp_path, X[:1, ..., None]) / "000.png"
    for first in (X[0], X[:1], X[0].ravel(), X[:1].reshape(1, -1), X[0] / 255, path, [path]):
        close(fitted.interpolate(first, X[1], 5)[[0, 1, 4]], expected)


def test_bad_arguments_are_refused(fitted):
    for call, words in (
        (lambda: fitted.sample(0), "n must be a whole number of 1"),
        (lambda: fitted.sample(2.5), "n must be"),
        (lambda: fitted.interpolate(X[0], X[1], 1), "steps must be a whole number of 2"),
        (lambda: fitted.interpolate(X[0], X[:3], 4), "b must be one image, not 3"),
    ):
        with pytest.raises(UserError, match=words):
            call()
    with pytest.raises(NotFittedError):
        bcaps.BCapsAutoencoder().sample(1)


def test_an_older_vae_says_how_to_get_a_density_and_keeps_one(tmp_path):
    vae, images = bcaps.load(FIXTURES / "format-1" / "vae"), pictures(20, (8, 8, 1))
    for call in (lambda: vae.sample(1), lambda: vae.score_samples(images)):
        with pytest.raises(UserError, match=r"no density: call fit_density\(X\)"):
            call()
    vae.fit_density(images).model_.save(tmp_path / "new.keras")
    np.testing.assert_array_equal(bcaps.load(tmp_path / "new.keras").sample(3), vae.sample(3))


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_a_shipped_model_finds_its_samples_more_usual_than_noise_and_negatives(name):
    model = bcaps.load(name)
    drawn = model.sample(40)
    assert 0.1 < drawn.mean() < 0.35  # As bright as the data sets.
    odd = np.concatenate([1 - drawn, pictures(40, (28, 28, 1)) / 255])
    assert np.median(model.score_samples(drawn)) > np.quantile(model.score_samples(odd), 0.95)
