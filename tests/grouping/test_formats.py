"""Groupings that each format version wrote. Every release must open them: never edit them."""

import json
import pickle
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import cvl
import grouping
from cvl.vectors import network
from tests import photos
from tests.helpers import FIXTURES, close, untimed


@pytest.fixture
def groupings(tmp_path, monkeypatch, request):
    """A copy of a format's groupings, with the backbone that embedded its pictures."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / request.param / "groupings", tmp_path / "copy"))
    photos.write_backbone(Path("backbone"))


every_format = pytest.mark.parametrize("groupings", ["format-2", "format-3"], indirect=True)
with_corrections = pytest.mark.parametrize("groupings", ["format-3", "format-4"], indirect=True)


@every_format
@pytest.mark.parametrize("name", ["table-guided", "table-paper", "photos"])
def test_a_stored_grouping_and_its_pickle_predict_as_they_did(groupings, name):
    expected = json.loads(Path(f"{name}.json").read_text())
    pickled = pickle.loads(Path(f"{name}.pkl").read_bytes())
    assert type(pickled) is type(cvl.load(name)) is grouping.GraphClusterer
    assert clone(pickled).settings["epochs"] == pickled.model_.config.epochs
    assert pickled.labels_.tolist() == expected["labels"]
    for estimator in (grouping.load(name), pickled, pickle.loads(pickle.dumps(pickled))):
        new = "pictures" if name == "photos" else "new.csv"
        estimator.set_params(backbone="backbone" if name == "photos" else None)
        assert estimator.predict(new).tolist() == expected["predict"]
        close(estimator.transform(new), expected["transform"], 1e-4)
    assert keras.models.load_model(f"{name}/model.keras").config.num_clusters == 3


@with_corrections
@pytest.mark.parametrize("name", ["table-corrected", "photos-corrected"])
def test_a_corrected_grouping_predicts_its_named_groups(groupings, name):
    expected, is_photos = json.loads(Path(f"{name}.json").read_text()), "photos" in name
    estimator = grouping.load(name).set_params(backbone="backbone" if is_photos else None)
    new = "pictures" if is_photos else "new.csv"
    assert estimator.tabulate(new)["group"].tolist() == expected["groups"]
    close(estimator.transform(new), expected["transform"], 1e-4)


@with_corrections
def test_stored_corrections_apply_whole_on_every_rerun(groupings):
    def rerun(name, source, backbone=None):
        grouping.GraphClusterer(3, backbone, name).fit(source)
        return pd.read_csv(f"{name}/clusters.csv", index_col="source", keep_default_na=False)

    table, pictures = (
        pd.read_csv(f"{kind}-corrected/clusters.csv", index_col="source", keep_default_na=False)
        for kind in ("table", "photos")
    )
    for _ in range(2):  # The first run reads the fixture, and the second what the first wrote.
        assert rerun("table-corrected", "rows.csv")["group"].equals(table["group"])
        again = rerun("photos-corrected", "pictures-with-copy", "backbone")
        assert again[["group", "duplicate_of"]].equals(pictures[["group", "duplicate_of"]])
    photos.scene(2, 9).save("pictures-with-copy/2/late.png")  # A stored row waits for this name.
    again = rerun("photos-corrected", "pictures-with-copy", "backbone")
    assert again["group"][["2/late.png", "2/0.png"]].tolist() == ["blue", "green"]


@pytest.mark.parametrize("groupings", ["format-3"], indirect=True)
def test_stored_corrections_wait_for_rows_that_are_absent_at_the_first_rerun(groupings):
    table = pd.read_csv("rows.csv")
    for rows in (table[10:], table):
        rows.to_csv("some.csv", index=False)
        grouping.GraphClusterer(3, folder="table-corrected").fit("some.csv")
    groups = pd.read_csv("table-corrected/clusters.csv")["group"]
    assert groups[:4].tolist() == ["first", "first", "second", "second"]


@every_format
def test_a_stored_cache_is_used_and_a_stored_table_is_not_lost(groupings, monkeypatch):
    monkeypatch.setattr(
        "grouping.pictures.embedding.of_files", pytest.fail
    )  # Nothing is embedded again.
    before = Path("photos/clusters.csv").read_bytes()
    clusterer = grouping.GraphClusterer(3, backbone="backbone", folder="photos").fit("pictures")
    assert len(clusterer.labels_) == 9
    assert before in [path.read_bytes() for path in Path("photos").glob("clusters*.csv")]
    assert b"pictures/" not in Path("photos/embeddings.sqlite").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("groupings", ["format-2"], indirect=True)
def test_the_network_of_a_grouping_trains_to_the_same_history_today(groupings):
    stored = cvl.load("table-paper").model_
    table = np.loadtxt("rows.csv", np.float32, delimiter=",", skiprows=1)[:, 1:5]
    points = stored.preparation.space(table)[np.random.default_rng([0, 2]).permutation(60)]
    expected = json.loads(Path("table-paper.json").read_text())["history"]
    for ours, theirs in zip(network.train(stored.config, points)[1], expected, strict=True):
        assert untimed(ours) == pytest.approx(theirs, rel=1e-3, abs=1e-5)
