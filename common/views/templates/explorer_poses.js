// The controls for templates. A pose warps its template as `Templates.draw` does in Python.

function throughPoses() {
  const { shape, of_images, means, axes } = content.poses;
  const [rows, columns] = shape;
  const [logits, basis] = [content.poses.logits, content.poses.basis].map(unpacked);
  const terms = basis.scales.length;
  basis.bias = new Float64Array(rows * columns);

  // Reads a template bilinearly. A place outside it shows its border.
  function sample(template, place, channel) {
    const [y, x] = place.map((value, axis) => Math.min(Math.max(value, 0), shape[axis] - 1));
    const at = (row, column) => logits.kernel[((template * rows + row) * columns + column) * channels + channel];
    const between = (value, read) => read(Math.floor(value)) * (1 - (value % 1)) + read(Math.ceil(value)) * (value % 1);
    return logits.scales[template] * between(y, (row) => between(x, (column) => at(row, column)));
  }

  const label = add(byId("controls"), "label", { textContent: "Template" });
  const choice = add(label, "select", { autocomplete: "off", onchange: () => reset(means[choice.selectedIndex]) });
  means.forEach((_, i) => add(choice, "option", { textContent: i }));
  const reach = Math.max(rows, columns) / 4;
  const ranges = {
    "Rotation (°)": [-45, 45, 0],
    Scale: [0.5, 1.5, 1],
    "Shift right": [-reach, reach, 0],
    "Shift down": [-reach, reach, 0],
    Thickness: [-3, 3, 0],
    ...Object.fromEntries(axes[0].map((_, i) => [`Style ${i + 1}`, [-3, 3, 0]])),
  };
  const sliders = Object.entries(ranges).map(([name, range]) => slider(name, ...range, update));
  let start;

  function update() {
    sliders.forEach((each) => each.showValue(each.valueAsNumber));
    const [degrees, scale, right, down, thickness, ...styles] = sliders.map((each) => each.valueAsNumber);
    const template = choice.selectedIndex;
    const pose = start.map((value, i) => value + dot(styles, axes[template].map((axis) => axis[i])));
    const moves = [0, 1].map((axis) => dense(basis, pose.slice(axis * terms, (axis + 1) * terms)));
    const [gain, offset] = pose.slice(-2);
    const [cos, sin] = [Math.cos, Math.sin].map((f) => f((degrees * Math.PI) / 180) / scale);
    const middle = [(rows - 1) / 2, (columns - 1) / 2];
    // More ink means lower logits on light paper.
    const inkward = -Math.sign(Array.from({ length: channels }, (_, c) => sample(template, [0, 0], c)).reduce((a, b) => a + b));
    const values = Float64Array.from({ length: rows * columns * channels }, (_, i) => {
      const pixel = Math.floor(i / channels);
      const y = Math.floor(pixel / columns) + moves[0][pixel] - middle[0] - down;
      const x = (pixel % columns) + moves[1][pixel] - middle[1] - right;
      const place = [middle[0] + cos * y + sin * x, middle[1] - sin * y + cos * x];
      return sample(template, place, i % channels) * (1 + gain) + offset + inkward * thickness;
    });
    drawLogits("decoded", values, shape);
    byId("decoded").nextSibling.textContent = `Template ${template}, in your pose`;
  }

  function reset(pose) {
    start = pose;
    Object.values(ranges).forEach(([, , value], i) => (sliders[i].value = value));
    update();
  }

  byId("reset").onclick = choice.onchange;
  reset(means[0]);
  return () => {
    choice.selectedIndex = groupings[0].codes[pointed];
    reset(of_images[pointed]);
  };
}
