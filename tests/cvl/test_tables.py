"""CVL on the rows of a table."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import cvl
from common.errors import ConfigError, UserError
from cvl.vectors import detection
from tests.helpers import close, pictures, snapshot

IRIS = datasets.load_iris(as_frame=True).frame


def test_a_table_is_never_taken_for_images(tmp_path):
    iris, wide = datasets.load_iris(as_frame=True).frame, pictures(9, (8, 8)).reshape(9, -1)
    iris.to_csv(tmp_path / "iris.csv")
    pd.DataFrame(wide).add_prefix("pixel").assign(label=1).to_csv(tmp_path / "pixels.csv")
    titled = pd.DataFrame(wide, columns=[f"{a}_{b}" for a in "abcdefgh" for b in "abcdefgh"])
    tables = [iris, iris.to_numpy()[:, :4], tmp_path / "iris.csv", titled, wide - 9.0]
    assert all(map(detection.is_table, tables))
    assert not any(map(detection.is_table, [wide, pd.DataFrame(wide), tmp_path / "pixels.csv"]))


def test_a_table_trains_cvl_and_the_fit_is_stored(tmp_path):
    clusterer = cvl.CVLClusterer(3, epochs=5, settings={"starts": 1}, folder=tmp_path).fit(IRIS)
    assert isinstance(clusterer.model_, cvl.CVL)
    assert (
        clusterer.history_[-1]["reconstruction_loss"] < clusterer.history_[0]["reconstruction_loss"]
    )
    assert clusterer.n_features_in_ == 4  # The column of labels stays out.
    activations = clusterer.transform(IRIS)
    np.testing.assert_array_equal(activations.argmax(axis=1), clusterer.labels_)
    np.testing.assert_array_equal(clusterer.predict_proba(IRIS).argmax(axis=1), clusterer.labels_)
    close(np.linalg.norm(clusterer.embed(IRIS), axis=1), activations.max(axis=1))
    assert clusterer.score(IRIS) > clusterer.score(-IRIS)
    loaded = cvl.load(tmp_path)
    assert (loaded.preset, loaded.epochs, loaded.settings) == ("paper", 5, {"starts": 1})
    for stored in (loaded, pickle.loads(pickle.dumps(clusterer))):
        close(stored.transform(IRIS[IRIS.columns[::-1]]), activations)
    assert type(keras.models.load_model(tmp_path / "model.keras")) is type(clusterer.model_)
    with pytest.raises(UserError, match="X has 3 features, but CVLClusterer is expecting 4"):
        clusterer.predict(np.zeros((2, 3)))


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "model.keras").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match="is not empty"):
        cvl.CVLClusterer(3, folder=tmp_path).fit(IRIS)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(("name", "value"), [("n_clusters", "auto"), ("preset", "vectors")])
def test_what_asked_for_a_graph_is_refused(name, value):
    with pytest.raises(ConfigError, match=value):
        cvl.CVLClusterer(**{name: value}).fit(IRIS)


def test_the_printed_reading_is_refused_because_the_paper_has_no_network_for_tables():
    with pytest.raises(ConfigError, match="reading must be default for a table"):
        cvl.CVLClusterer(3, settings={"reading": "printed"}).fit(IRIS)
