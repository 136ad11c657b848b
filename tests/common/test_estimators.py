import pickle
import zipfile

import keras
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import bcaps
import cvl
import grouping
from common.errors import UserError
from common.runs.record import Record
from tests.helpers import TINY_BCAPS, TINY_CVL, close, pictures, python, succeeds, write_pictures

X = pictures(20, (8, 8, 1)).reshape(20, 64)


def make(package, **parameters):
    if package is bcaps:
        return bcaps.BCapsAutoencoder(epochs=2, settings=TINY_BCAPS, **parameters)
    settings = {name: value for name, value in TINY_CVL.items() if name != "num_clusters"}
    return cvl.CVLClusterer(**{"n_clusters": 3} | parameters, epochs=2, settings=settings)


@pytest.fixture(scope="module", params=[cvl, bcaps], ids=["cvl", "bcaps"])
def fitted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return request.param, make(request.param, folder=folder).fit(X)


def test_a_fit_without_a_folder_is_the_same_and_leaves_no_file(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    again = clone(fitted[1]).set_params(folder=None).fit(X[::-1] / 255)
    np.testing.assert_array_equal(again.transform(X), fitted[1].transform(X))
    assert list(tmp_path.iterdir()) == []


def test_rows_agree_in_any_order_and_number(fitted):
    whole = fitted[1].transform(X)
    assert np.ptp(whole, axis=0).min() > 1e-4
    np.testing.assert_allclose(fitted[1].transform(X[::-1])[::-1], whole, atol=1e-5)
    np.testing.assert_allclose(fitted[1].transform(X[7:8]), whole[7:8], atol=1e-5)
    np.testing.assert_allclose(fitted[1].transform(np.tile(X, (7, 1)))[-20:], whole, atol=1e-5)


def test_images_are_converted_to_the_models_size_and_channels(fitted, tmp_path):
    images, estimator = X.reshape(-1, 8, 8, 1), fitted[1]
    np.testing.assert_array_equal(estimator.transform(images.repeat(3, -1)), estimator.transform(X))
    flat = [np.full((9 + i, 20, 3), 40 * i, np.uint8) for i in range(5)]
    expected = estimator.transform(np.full((5, 64), 40 * np.arange(5)[:, None]))
    np.testing.assert_array_equal(estimator.transform(write_pictures(tmp_path, flat)), expected)


@pytest.mark.slow
def test_a_pickle_and_a_run_predict_the_same_in_a_new_process(fitted, tmp_path):
    package, estimator = fitted
    (tmp_path / "pickle").write_bytes(pickle.dumps((estimator, X)))
    program = f"""
import pickle, numpy as np
estimator, X = pickle.load(open("pickle", "rb"))
import {package.__name__} as package
np.save("out", [each.transform(X) for each in (estimator, package.load({str(estimator.folder)!r}))])
"""
    succeeds(python("-c", program, cwd=tmp_path))
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), [estimator.transform(X)] * 2, 1e-6)


def test_a_loaded_estimator_has_the_parameters_that_trained_it(fitted):
    package, estimator = fitted
    assert (
        clone(package.load(estimator.folder))._config("X").resolved((8, 8, 1))
        == estimator.model_.config
    )
    with pytest.raises(UserError, match=r"holds a \w+ model, not"):
        (bcaps if package is cvl else cvl).load(estimator.folder)
    with pytest.raises(UserError, match="other images"):
        clone(estimator).fit(X[1:])


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_transformers_unfitted,
    ],
)
@pytest.mark.parametrize(
    "kind", [cvl.CVLClusterer, bcaps.BCapsAutoencoder, grouping.GraphClusterer]
)
def test_those_of_scikit_learns_checks_that_feed_no_points(kind, check):
    check(kind.__name__, kind())


def test_a_pipeline_and_a_search():
    pipeline = make_pipeline(make(bcaps), LogisticRegression()).fit(X, np.arange(20) % 2)
    assert pipeline.predict(X).shape == (20,)
    assert list(pipeline[0].get_feature_names_out()) == ["bcapsautoencoder0", "bcapsautoencoder1"]
    search = GridSearchCV(make(cvl), {"n_clusters": [2, 4]}, cv=[(range(15), range(15, 20))]).fit(X)
    best = search.best_estimator_
    assert -1 < search.best_score_ < 0
    np.testing.assert_array_equal(best.predict_proba(X).argmax(axis=1), best.labels_)
    np.testing.assert_allclose(best.predict_proba(X).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("shape", [(32, 32, 3), (40, 56), (15, 15, 1), (3, 6, 5), (36,)])
def test_any_shape_trains_and_comes_back(shape, random):
    images = random.random((3, *shape))
    estimator = make(bcaps).fit(images)
    decoded = estimator.inverse_transform(estimator.transform(images))
    assert decoded.shape == images.shape
    assert -estimator.score(images) == pytest.approx(np.mean((decoded - images) ** 2), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(32, 32, 3), (40, 56, 1), (15, 15, 1)])
def test_any_shape_clusters_and_is_drawn(shape, tmp_path):
    estimator = make(cvl, folder=tmp_path).fit(pictures(129, shape))
    assert estimator.labels_.shape == (129,)
    record = Record.read(tmp_path)
    assert record.arrays["prototype_images"].shape == (2, 3, *shape)
    assert sum(record.metrics["cluster_sizes"]) == 129
    assert not {"accuracy_activation", "ari"} & record.metrics.keys()


def test_another_kind_of_model_is_refused_before_keras_reads_it(tmp_path):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)])
    model.save(tmp_path / "model.keras")
    with pytest.raises(UserError, match="neither CVL nor B-Caps"):
        cvl.load(tmp_path)


@pytest.mark.parametrize("package", [cvl, bcaps])
def test_the_scale_and_the_length_of_a_row_stay_with_the_model(package):
    estimator = pickle.loads(pickle.dumps(make(package, image_size=6).fit(np.float64(X))))
    dark = X[:5] / 255
    np.testing.assert_allclose(
        estimator.transform(dark), estimator.transform(np.vstack([dark, X]))[:5], atol=1e-6
    )
    with pytest.raises(
        ValueError, match=rf"X has 36 features, but {type(estimator).__name__} is expecting 64"
    ):
        estimator.transform(X[:, :36])
    expected = estimator.transform(X[:, :36].reshape(-1, 6, 6))
    estimator.set_params(image_shape=(6, 6), pixel_max=1)
    np.testing.assert_allclose(estimator.transform(X[:, :36] / 255), expected, atol=1e-6)


def test_the_embedding_is_the_winning_capsule():
    clusterer, images = cvl.load("mnist"), pictures(5, (28, 28, 1))
    capsules = np.array(clusterer.model_(images / 255))
    expected = capsules[np.arange(5), np.linalg.norm(capsules, axis=-1).argmax(axis=1)]
    np.testing.assert_allclose(clusterer.embed(images), expected, atol=1e-5)


def test_what_people_pass_on_holds_no_image(fitted):
    folder = fitted[1].folder
    with zipfile.ZipFile(folder / "model.keras") as archive:
        shared = [pickle.dumps(fitted[1]), *map(archive.read, archive.namelist())]
    for name in ("arrays.npz", "checkpoint.npz"):
        shared += [array.tobytes() for array in np.load(folder / name).values()]
    forms = [x.tobytes() for image in X for x in (image, image / np.float32(255))]
    assert not any(form in content for form in forms for content in shared)
    if fitted[0] is bcaps:
        assert any(
            form in np.load(folder / "originals.npz")["originals"].tobytes() for form in forms
        )


def test_callbacks_see_each_batch_change_the_rate_and_stop_the_fit(capsys):
    seen, kinds = [], keras.callbacks
    callbacks = [
        kinds.LambdaCallback(on_train_batch_end=lambda batch, logs: seen.append(logs["loss"])),
        kinds.ReduceLROnPlateau("loss", factor=0.5, patience=0, min_delta=1e9),
        kinds.EarlyStopping("loss", min_delta=1e9, patience=3),
    ]
    estimator = make(bcaps, batch_size=10, learning_rate=0.01, verbose=1, callbacks=callbacks)
    history = estimator.set_params(epochs=9).fit(X).history_
    assert [row["learning_rate"] for row in history] == pytest.approx([0.01, 0.01, 0.005, 0.0025])
    assert seen[1::2] == [row["loss"] for row in history]
    assert "4/9" in capsys.readouterr().out
    assert pickle.loads(pickle.dumps(estimator)).callbacks is None


@pytest.mark.parametrize("fitted", [cvl], ids=["cvl"], indirect=True)
def test_a_clusters_centre_is_its_mean_capsule_decoded(fitted):
    clusterer = fitted[1]
    largest, capsules = np.bincount(clusterer.labels_).argmax(), clusterer.embed(X)
    mean = capsules[clusterer.labels_ == largest].mean(axis=0, keepdims=True)
    expected = np.reshape(clusterer.model_.decode(mean), (1, 64))
    close(clusterer.inverse_transform(mean), expected)
    close(clusterer.cluster_centers_[[largest]], expected)
    close(cvl.load(clusterer.folder).cluster_centers_.reshape(3, 64), clusterer.cluster_centers_)
    drawn = clusterer.inverse_transform(clusterer.transform(X))
    close(drawn, clusterer.cluster_centers_[clusterer.labels_])
    with pytest.raises(ValueError, match="capsules of 5 values, from embed, or 3 activations"):
        clusterer.inverse_transform(X)
