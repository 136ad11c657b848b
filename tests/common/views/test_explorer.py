"""explorer.html in Chromium: a script moves the pointer and the controls, and reads the result."""

import numpy as np
import pytest

import bcaps
import cvl
from common.runs.record import Record
from tests import browser
from tests.helpers import pictures, write_pictures

pytestmark = [pytest.mark.slow, browser.needed]

IMAGES = pictures(12, (6, 9, 3))
NAMES = [f"<b>{index % 2}/{index:02}.png" for index in range(12)]
VISITOR = """
  const read = (id) => [...byId(id).getContext("2d").getImageData(0, 0, width, height).data];
  const box = () => map.getBoundingClientRect();
  const point = (i, buttons, type = "pointermove") => map.dispatchEvent(new PointerEvent(type, {
    buttons,
    clientX: box().left + 1 + (places[i][0] * map.clientWidth) / map.width,
    clientY: box().top + 1 + (places[i][1] * map.clientWidth) / map.width,
  }));
  const set = (control, value, event) => {
    control.value = value;
    control.dispatchEvent(new Event(event));
  };
  point(5, 0);
  Object.assign(seen, {
    name: byId("name").textContent, original: read("original"), hovered: read("reconstruction"),
  });
  const sliders = [...document.querySelectorAll("#controls input")];
  if (prototypes) {
    set(document.querySelectorAll("#controls select")[1], 2, "change");
    set(sliders[0], 0.25, "input");
  } else {
    point(8, 1);
    seen.dragged = content.sources[8];
    set(sliders[2], sliders[2].max, "input");
  }
  Object.assign(seen, { sliders: sliders.map((each) => each.valueAsNumber), moved: read("decoded") });
  const click = (i) => (point(i, 1, "pointerdown"), point(i, 0, "pointerup"));
  const press = (key) => map.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const after = (...actions) => (actions.forEach((action) => action()), pointed);
  seen.pointed = [
    after(() => click(2), () => point(5, 0)),
    after(() => click(2), () => point(5, 0)),
    after(() => click(3), () => press("Escape"), () => point(6, 0)),
    after(() => press("PageDown"), () => point(1, 0)),
  ];
  map.focus();
  seen.focused = document.activeElement === map;
  for (const _ of places) press("ArrowRight");
  seen.rightmost = places.every(([x]) => x <= places[pointed][0]);
  seen.keyed = read("decoded").every((value, i) => value === read("reconstruction")[i]);
  document.querySelectorAll("#samples button")[7]?.click();
  seen.sample = read("decoded");
  const { right, bottom } = byId("decoded").getBoundingClientRect();
  seen.visible = right <= innerWidth && bottom <= innerHeight;
  seen.restorable = document.querySelectorAll(":is(input, select):not([autocomplete=off])").length;
  seen.tags = document.querySelectorAll("b").length;
"""  # noqa: E501


def visit(run, tmp_path):
    seen = browser.visit(run / "explorer.html", VISITOR, tmp_path, "--window-size=600,700")
    for canvas in ("original", "hovered", "moved", "sample"):
        seen[canvas] = np.reshape(seen[canvas], (6, 9, 4))[..., :3]
    assert seen["tags"] == seen["restorable"] == 0
    assert seen["pointed"] == [2, 5, 6, 7]  # Held, let go by a click, by Esc, and held by a key.
    assert seen["focused"] and seen["rightmost"] and seen["visible"]
    row = NAMES.index(seen["name"].split(",")[0])
    np.testing.assert_array_equal(seen["original"], IMAGES[row])
    return seen, IMAGES[row : row + 1] / 255


def same(canvas, decoded):
    np.testing.assert_allclose(canvas, 255 * np.array(decoded)[0], atol=0.7)
    assert np.ptp(canvas) > 20


def test_cvl_decodes_the_pointed_image_and_the_way_between_prototypes(tmp_path):
    run, photos = tmp_path / "run", write_pictures(tmp_path / "photos", IMAGES, NAMES)
    model = cvl.CVLClusterer(3, epochs=10, learning_rate=0.01, folder=run).fit(photos).model_
    seen, image = visit(run, tmp_path)
    capsules = np.array(model(image))[0]
    same(seen["hovered"], model.decode(capsules[[np.linalg.norm(capsules, axis=1).argmax()]]))
    prototypes = Record.read(run).arrays["soft_prototypes"]
    same(seen["moved"], model.decode(0.75 * prototypes[[0]] + 0.25 * prototypes[[2]]))


def test_bcaps_decodes_the_pointed_image_and_any_point_of_its_space(tmp_path):
    run, photos = tmp_path / "run", write_pictures(tmp_path / "photos", IMAGES, NAMES)
    estimator = bcaps.BCapsAutoencoder(3, epochs=10, folder=run).fit(photos)
    seen, image = visit(run, tmp_path)
    same(seen["hovered"], estimator.inverse_transform(estimator.transform(image)))
    same(seen["moved"], estimator.inverse_transform([seen["sliders"]]))
    same(seen["sample"], estimator.sample(48)[7:])
    assert seen["keyed"]
    z = estimator.transform(IMAGES)
    expected = [*z[NAMES.index(seen["dragged"]), :2], z[:, 2].max()]
    np.testing.assert_allclose(seen["sliders"], expected, atol=0.01 * np.ptp(z, axis=0).max())
