"""The warps and the guided step, against plain loops."""

import keras
import numpy as np
import pytest
from scipy import ndimage, special

from cvl import CVL, CVLConfig
from cvl.guided import warps
from cvl.guided.model import GuidedCVL
from tests.helpers import MODES, TINY_CVL, close, in_mode


def warped_by_loop(image, background, amounts):
    height, width, channels = image.shape
    angle, scales = warps.ROTATION * amounts[0], np.exp(warps.LOG_SCALE * amounts[1:3])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    shear = np.array([[1, warps.SHEAR * amounts[3]], [warps.SHEAR * amounts[3], 1]])
    sides, knots = np.array([width, height]), amounts[6:].reshape(2, -1)
    result = np.empty_like(image)
    for row, column, channel in np.ndindex(height, width, channels):
        place = (np.array([column, row]) + 0.5) / sides * warps.KNOTS - 0.5
        far = [np.sum((place - (x, y)) ** 2) for y, x in np.ndindex(warps.KNOTS, warps.KNOTS)]
        moves = warps.SHIFT * amounts[4:6]
        moves += warps.BEND * knots @ special.softmax(-np.array(far) / (2 * 0.7**2))
        offset = np.array([column, row]) - (sides - 1) / 2
        x, y = shear @ turn @ (scales * offset) + (sides - 1) / 2 + sides * moves
        result[row, column, channel] = ndimage.map_coordinates(
            image[..., channel], [[y], [x]], order=1, mode="grid-constant", cval=background[channel]
        )[0]
    return result


@pytest.mark.parametrize("mode", MODES)
def test_a_warp_matches_a_loop_and_fills_with_the_background(random, mode):
    images, backgrounds = random.random((3, 5, 8, 3), np.float32), random.random((3, 3), np.float32)
    amounts = random.uniform(-1, 1, (3, warps.AMOUNTS)).astype(np.float32)
    amounts *= np.float32([[0], [1], [5]])
    found = in_mode(mode, warps.warp)(images, backgrounds, amounts)
    close(found[0], images[0])
    close(found, list(map(warped_by_loop, images, backgrounds, amounts)))


def test_the_background_is_the_borders_usual_colour():
    images = np.zeros((2, 6, 9, 3), np.uint8) + np.uint8([[[[250, 3, 90]]], [[[0, 0, 0]]]])
    images[:, :, 2:5] = 128
    np.testing.assert_array_equal(warps.backgrounds(images), [[250, 3, 90], [0, 0, 0]])


def step(random, **settings):
    """Returns the model as it was before a step, the batch, and that step's losses."""
    config = CVLConfig(**TINY_CVL, preset="guided", warp=0, **settings).resolved()
    model, sources = GuidedCVL(config, (6, 6, 1)), len(config.alpha)
    model.compile(keras.optimizers.SGD(0.0))
    batch = {
        "sources": random.random((5, sources, 6, 6, 1), np.float32),
        "backgrounds": np.zeros((5, sources, 1), np.float32),
        "clusters": random.integers(0, 3, (5, sources)),
        "picks": random.integers(0, sources, (5, 6, 6, 1)),
    }
    return model, batch, {name: float(value) for name, value in model.train_step(batch).items()}


@pytest.mark.parametrize("alpha", [(1.0,), (0.7, 0.3)])
def test_the_losses_match_a_loop(random, alpha):
    model, batch, found = step(random, alpha=alpha, sharpness=4.0)
    guide = error = 0
    for sources, clusters, picks in zip(
        *map(batch.get, ("sources", "clusters", "picks")), strict=True
    ):
        capsules = model(np.choose(picks, sources)[None]).numpy()[0]
        chances = special.softmax(4 * np.linalg.norm(capsules, axis=1))
        for share, source, cluster in zip(alpha, sources, clusters, strict=True):
            guide -= share * np.log(chances[cluster]) / 5
            error += share * np.sum((model.decode(capsules[None, cluster]) - source) ** 2) / 5
    close([found["guide_loss"], found["reconstruction_loss"]], [guide, 0.01 * error])
    close(found["loss"], guide + 0.01 * error)


def test_the_papers_losses_come_back_as_they_are(random):
    names = ("reconstruction", "activation", "clustering", "similarity")
    _, batch, found = step(random, boosting=True, **{f"lambda_{name}": 1.0 for name in names})
    paper = CVL(
        CVLConfig(**TINY_CVL, alpha=(1.0,), pixel_reduction="sum", capsule_reduction="sum"),
        (6, 6, 1),
    )
    paper.compile(keras.optimizers.SGD(0.0))
    expected = paper.train_step({name: batch[name] for name in ("sources", "picks")})
    for name in names:
        close(found[f"{name}_loss"], expected[f"{name}_loss"])


def test_the_plain_head_is_a_softmax_classifier_of_the_capsules_size(random):
    config = CVLConfig(preset="guided", head="plain")
    model, images = GuidedCVL(config), random.random((2, 28, 28, 1), np.float32)
    linear = keras.Sequential(model.encoder.layers[:-1])(images).numpy()[..., 0]
    close(model.logits(model.activations(model(images))), special.log_softmax(linear, axis=1))
    assert model.encoder.count_params() == pytest.approx(CVL().encoder.count_params(), rel=0.1)


def test_keras_fit_refuses_the_guided_preset():
    with pytest.raises(ValueError, match="CVLClusterer"):
        CVL(CVLConfig(**TINY_CVL, preset="guided"), (6, 6, 1)).fit(np.zeros((2, 6, 6, 1)))
