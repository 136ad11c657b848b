"""The templates preset's parts, against plain NumPy and against images whose pose is known."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit, logit

from common.errors import ConfigError, UserError
from cvl import CVLConfig
from cvl.templates import fits, framing, replacement, start, warps
from cvl.templates.decoder import COLOUR_COST, LOGIT_UNIT, POSE_SIZE, colour_fit
from cvl.templates.model import TemplateCVL, judged_pixels
from tests.helpers import close

RANDOM = np.random.default_rng(0)


def model_of(shape, **settings):
    return TemplateCVL(CVLConfig(preset="templates", **{"num_clusters": 3} | settings), shape)


def letter_f(height=32, width=40):
    """An F in the middle, which has no symmetry."""
    image = np.zeros((height, width), np.float32)
    top, left = height // 2 - 7, width // 2 - 3
    image[top : top + 16, left : left + 3] = image[top : top + 3, left : left + 9] = 1
    image[top + 6 : top + 9, left : left + 7] = 1
    return ndimage.gaussian_filter(image, 0.8)


@pytest.mark.parametrize("shape", [(7, 9, 3), (6, 5, 1), (1, 4, 1)])
def test_a_template_is_drawn_as_a_loop_over_its_pixels_draws_it(shape):
    templates, (height, width, channels) = model_of(shape).templates, shape
    logits = RANDOM.normal(size=(3, *shape))
    templates.logits.assign(logits / LOGIT_UNIT)
    which, poses = np.array([2, 0, 2]), RANDOM.normal(0, 0.3, (3, POSE_SIZE)).astype("f")
    expected = np.zeros((3, channels, height * width))
    for n, c, p in np.ndindex(expected.shape):
        moves = poses[n, :-2].reshape(2, -1) @ warps.basis(height, width)[:, p]
        place = (divmod(p, width) + moves)[:, None]
        (value,) = ndimage.map_coordinates(logits[which[n], ..., c], place, order=1, mode="nearest")
        expected[n, c, p] = expit(value * (1 + poses[n, -2]) + poses[n, -1])
    close(templates.draw(which, poses), expected)


def test_the_colour_fit_is_least_squares_with_a_black_and_a_white_pixel():
    drawings, images = RANDOM.random((2, 4, 3, 20), np.float32)
    fit, weights = colour_fit(drawings, images), np.r_[[1 / 20] * 20, COLOUR_COST, COLOUR_COST]
    errors = np.zeros((4, 3))
    for n, c in np.ndindex(4, 3):
        x, y = np.r_[drawings[n, c], 0, 1], np.r_[images[n, c], 0, 1]
        line = np.polyfit(x, y, 1, w=np.sqrt(weights))
        close([fit.gain[n, c], fit.offset[n, c]], line, 1e-4)
        errors[n, c] = np.average((np.polyval(line, x) - y) ** 2, weights=weights)
    close(fit.error, errors.mean(axis=1), 1e-4)


def test_the_winner_is_best_on_the_judged_pixels_and_its_error_is_on_all():
    shape = (20, 18, 2)
    model, judged = model_of(shape), judged_pixels(20, 18)
    model.templates.allow(thickness=True, bend=True)
    for weight in model.templates.trainable_weights:
        weight.assign(RANDOM.normal(0, 0.1, weight.shape))
    capsules, sources = RANDOM.normal(size=(5, 3, 16)), RANDOM.random((5, 2, 720))
    capsules, sources = capsules.astype("f"), sources.astype("f")
    wins, errors = model.reconstruct(capsules, sources, training=True)

    drawn = np.reshape(model.decode_each(capsules), (5, 1, 3, 360, 2)).swapaxes(-1, -2)
    shown = sources.reshape(5, 2, 1, 360, 2).swapaxes(-1, -2)
    contest = np.array(colour_fit(drawn[..., judged], shown[..., judged]).error)
    np.testing.assert_array_equal(wins, np.eye(3)[contest.argmin(-1)])
    close(errors, 720 * np.sum(wins * colour_fit(drawn, shown).error, -1))
    best, second = np.sort(contest)[..., :2, None].transpose(2, 0, 1, 3)
    close(model.tally, [np.sum(wins * x, axis=(0, 1)) for x in (1, best, second - best)])
    assert len(judged) == 196 and len(set(judged // 18)) == 20 and len(set(judged % 18)) == 18


def test_the_encoder_sees_the_same_ink_wherever_it_lies_and_on_any_paper():
    image = letter_f()
    images = np.stack([image, 0.9 - 0.5 * np.roll(image, (5, -7), (0, 1))])[..., None]
    model = model_of((32, 40, 1))
    model.radius.assign(8.0)
    framed = model.frame(images)
    close(*np.array(framing.ink_of(framed)), 1e-3)
    centres, radii = framing.moments(framed)
    close(centres, [[15.5, 19.5]] * 2, 0.01)
    close(radii, [8, 8], 0.02)


@pytest.mark.parametrize("framed", [True, False])
def test_the_columns_and_the_alignment_undo_a_known_pose(framed):
    template, middle, shift = letter_f(), np.array([15.5, 19.5]), np.array([-3.0, 4.0])
    turn = np.radians(20)  # The matrix takes a place in the image to one in the template.
    matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) / 1.2
    image = ndimage.affine_transform(template, matrix, middle - matrix @ (middle + shift))
    close(image, ndimage.shift(_turned_and_enlarged(template, 20, 1.2), shift), 0.1)
    images = image.clip(0, 1)[None, ..., None]

    model = model_of((32, 40, 1), framing=framed)
    model.radius.assign(7.0)
    model.templates.logits.assign(np.stack([logit(template.clip(0.01, 0.99))[..., None] / 8] * 3))
    centre, stride = (np.array(part)[0] for part in model.frame_of(images))
    warp = np.zeros((2, warps.TERMS))
    warp[:, :2] = stride * matrix - np.eye(2)
    warp[:, 2] = matrix @ (centre - middle - shift) / middle.mean()
    pose = np.r_[warp.ravel(), 0, 0].astype("f")
    model.templates.poses = lambda capsules: np.tile(pose, (1, 3, 1))

    found = {name: float(x[0]) for name, x in fits.describe(model, images).items()}
    expected = {"rotation": 20, "scale": 1.2, "shift_x": 4, "shift_y": -3, "error": 0}
    assert found == pytest.approx(expected, abs=0.01)
    close(fits.align(model, images)[0, ..., 0], template, 0.12)
    assert np.mean(np.square(fits.reconstruct(model, images) - images)) < 1e-3


def _turned_and_enlarged(image, degrees, scale):
    """SciPy's `rotate` turns a picture anticlockwise, as it is shown."""
    middle = (np.array(image.shape) - 1) / 2
    turned = ndimage.rotate(image, degrees, reshape=False)
    return ndimage.affine_transform(turned, [1 / scale] * 2, middle - middle / scale)


def test_the_inverse_undoes_a_bend():
    warp = RANDOM.normal(0, 0.08, (4, 2, warps.TERMS)).astype("f")
    matrix, _ = warps.affine_part(warp, np.ones((4, 20, 24), "f"))
    found = np.array(warps.inverse(warp, matrix, 20, 24))
    for places, forward in zip(found, np.stack(warps.places(warp, 20, 24), 1), strict=True):
        inside = np.all((places >= 0) & (places <= [[19], [23]]), axis=0)
        back = [ndimage.map_coordinates(x.reshape(20, 24), places, order=1) for x in forward]
        assert inside.mean() > 0.5
        assert np.abs(back - warps.grid(20, 24))[:, inside].max() < 0.05


def test_the_start_keeps_a_shape_that_comes_in_both_polarities():
    image = letter_f()[..., None]
    images = np.stack([image, 1 - image, image[::-1], 1 - image[::-1]] * 3)
    found = start.templates(images, np.array(framing.ink_of(images)), 2, seed=0)
    likeness = np.corrcoef(found.reshape(2, -1), images[[0, 2]].reshape(2, -1))[:2, 2:]
    assert np.abs(likeness).max(axis=0).min() > 0.99


@pytest.mark.parametrize(
    ("wins", "lead", "is_new", "expected"),
    [
        (20, 1.0, False, []),  # A small class with a clear lead.
        (250, 0.3, False, [(0, 2)]),  # A second template of a class.
        (0, 0.0, False, [(0, 2)]),
        (0, 0.0, True, []),
    ],
)
def test_only_a_capsule_that_adds_little_is_replaced(wins, lead, is_new, expected):
    counts = np.array([wins, 500, 500, 500, 500])
    tally = np.stack([counts, counts * [1, 1, 3, 2, 1], counts * [lead, 1, 1, 1, 1]])
    assert replacement.pairs(tally, np.arange(5) < is_new, progress=0) == expected


def test_the_settings_belong_to_their_presets():
    with pytest.raises(ConfigError, match="bend needs the preset templates"):
        CVLConfig(preset="guided", bend=False)
    with pytest.raises(ConfigError, match="neighbours needs the preset guided"):
        CVLConfig(preset="templates", neighbours=5)
    assert "bend" not in CVLConfig(preset="guided").resolved().to_dict()
    assert CVLConfig(preset="templates", epochs=3).resolved().max_epoch_size == 0
    with pytest.raises(UserError, match="does not name its template"):
        model_of((8, 8, 1)).decode(np.zeros((1, 24)))
