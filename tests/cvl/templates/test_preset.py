"""The templates preset as users meet it: its training, its estimator, its files and its pages."""

import csv
import pickle
from unittest import mock

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import cvl
from common.data.images import Dataset, Images, to_bytes, to_unit
from common.errors import UserError
from common.runs.folder import RunFolder
from common.training import loop
from cvl import CVLClusterer, CVLConfig
from cvl.evaluation.scores import accuracy
from cvl.templates import fits, replacement, training
from tests import browser, helpers
from tests.helpers import close

SMALL = {"filters": (8, 16), "kernel_sizes": (3, 3), "primary_dim": 16, "capsule_dim": 8}
SIZES = 60, 30, 10


def shapes():
    """Rings, crosses and a few bars, in dark inks on light papers, anywhere in 14×18 pixels."""
    random, labels = np.random.default_rng(0), np.repeat(range(3), SIZES)
    images = []
    for label in labels:
        centre = random.uniform([5, 6], [8, 11])[:, None, None]
        y, x = np.abs(np.indices((14, 18)) - centre) / random.uniform(3, 4.5)
        cross = np.maximum(np.minimum(y, x), np.maximum(y, x) - 1)
        distance = [np.abs(np.hypot(y, x) - 0.9), cross, np.maximum(y, x - 1)][label]
        ink, paper = random.uniform([[0], [0.7]], [[0.4], [1]], (2, 3))
        images.append(paper + (ink - paper) * np.clip(1.4 - 4 * distance, 0, 1)[..., None])
    return to_bytes(np.stack(images)), labels


IMAGES, LABELS = shapes()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    settings = SMALL | {"min_epoch_size": 1600, "tsne_images": 0}
    folder = tmp_path_factory.mktemp("templates") / "run"
    return CVLClusterer(3, "templates", 3, settings=settings, folder=folder).fit(IMAGES)


@pytest.mark.slow
def test_it_finds_unequal_classes_of_shapes_in_any_colour(fitted):
    assert accuracy(LABELS, fitted.labels_) > 0.95
    centres, aligned = fitted.cluster_centers_, fitted.align(IMAGES)
    assert centres.shape == (3, 14, 18, 3) and aligned.shape == IMAGES.shape

    def likeness(images):
        pairs = zip(images.mean(-1), centres[fitted.labels_].mean(-1), strict=True)
        return np.mean([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs])

    assert likeness(aligned) > 0.85 and likeness(IMAGES) < 0.6
    close(fitted.inverse_transform(fitted.transform(IMAGES[:2])), centres[fitted.labels_[:2]])
    close(pickle.loads(pickle.dumps(fitted)).cluster_centers_, centres)


@pytest.mark.slow
def test_the_table_has_each_images_pose_and_the_board_each_epochs_templates(fitted):
    with open(fitted.folder / "clusters.csv", encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["source"]))
    expected = fits.describe(fitted.model_, to_unit(IMAGES))
    for name in fits.COLUMNS:
        close([float(row[name]) for row in rows], expected[name], 1e-3)
    events = EventAccumulator(str(fitted.folder / "tensorboard"), {"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("templates")] == [1, 2, 3]


@pytest.mark.slow
@browser.needed
def test_the_explorer_draws_a_template_as_the_model_does_and_moves_it(fitted, tmp_path):
    def shown():
        script = 'Array.from(byId("decoded").getContext("2d").getImageData(0, 0, 18, 14).data)'
        return np.reshape(tab.evaluate(script), (14, 18, 4))[..., :3] / 255

    with browser.opened(fitted.folder / "explorer.html", tmp_path) as tab:
        tab.locator("#map").press("PageDown")
        image = to_unit(IMAGES[[int(tab.evaluate("content.sources[pointed]"))]])
        capsules = fitted.model_(image)
        winner = np.linalg.norm(capsules[0], axis=-1).argmax()
        posed = shown()
        close(posed.ravel(), fitted.model_.decode_each(capsules)[0, winner], 0.01)
        tab.get_by_label("Thickness").press("End")
        assert shown().mean() < posed.mean() - 0.02
        tab.locator("#map").press("ArrowUp")
        tab.get_by_role("button", name="Reset the pose").click()
        upright = shown()
        tab.get_by_label("Shift right").fill("2")
        ink, moved = (1 - each.mean(axis=(0, 2)) for each in (upright, shown()))
        assert 1 < np.average(range(18), weights=moved) - np.average(range(18), weights=ink) < 3


@pytest.mark.slow
def test_a_run_that_replaces_capsules_resumes_to_the_same_bits(tmp_path, monkeypatch):
    copies, checkpoints = [], []
    monkeypatch.setattr(training, "CHUNK", 2)
    monkeypatch.setattr(training, "LOOK_EVERY", 3)
    monkeypatch.setattr(replacement, "LOW_USE", (10, 10))
    monkeypatch.setattr(replacement, "LOW_LEAD", 10)
    monkeypatch.setattr(replacement, "GRACE", 2)
    monkeypatch.setattr(replacement.log, "info", lambda *words: copies.append(words))
    config = CVLConfig(preset="templates", num_clusters=5, epochs=4, batch_size=12, **SMALL)
    images = Dataset(Images(IMAGES), Images(IMAGES[:8]), ())
    monkeypatch.setattr(loop, "Board", mock.Mock())
    monkeypatch.setattr(loop, "_store", lambda checkpoint, _: checkpoints.append(checkpoint))
    whole, resumed = (helpers.task(config, images, folder=RunFolder(tmp_path)) for _ in range(2))
    loop.fit(whole)
    replaced = copies[:]
    copies.clear()
    loop.fit(resumed, resume=checkpoints[0])
    assert copies and copies == replaced[-len(copies) :] and len(replaced) > len(copies)
    for x, y in zip(whole.model.get_weights(), resumed.model.get_weights(), strict=True):
        np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize("head", ["capsules", "plain"])
def test_a_copy_fits_as_its_original_does(head, monkeypatch):
    monkeypatch.setattr(replacement, "NOISE", 0.0)
    config = CVLConfig(preset="templates", num_clusters=3, head=head, **SMALL)
    model = helpers.task(config, Dataset(Images(IMAGES), Images(IMAGES), ())).model
    model.optimizer.build(model.trainable_weights)
    model.templates.allow(thickness=True, bend=True)
    random, images = np.random.default_rng(0), to_unit(IMAGES[:4])
    model.templates.pose_maps.assign(random.normal(0, 0.1, model.templates.pose_maps.shape))
    before = np.array(model.errors(model(images), images))
    replacement.copy(model, 0, 2, random)
    close(model.errors(model(images), images), before[:, [2, 1, 2]], 1e-3)


def test_large_images_are_refused_with_a_size_that_fits():
    with pytest.raises(UserError, match=r"limit of this preset is 4,096: --image_size=64 would"):
        CVLClusterer(3, "templates").fit(np.zeros((6, 80, 80), np.uint8))


def test_only_templates_align():
    with pytest.raises(ValueError, match="align needs templates"):
        cvl.load("mnist").align(np.zeros((1, 28, 28)))
