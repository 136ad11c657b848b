"use strict";
const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const { points, vectors, groupings, prototypes, plane } = content;
const [height, width, channels] = content.shape;
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const extent = (rows, axis) => [Math.min, Math.max].map((end) => end(...rows.map((row) => row[axis])));

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// The decoder.

function unpacked(layer) {
  const bytes = Uint8Array.from(atob(layer.kernel), (character) => character.charCodeAt(0));
  return { ...layer, kernel: new Int16Array(bytes.buffer) };
}

const layers = content.layers.map(unpacked);

function dense({ kernel, scales, bias }, inputs) {
  const outputs = Float64Array.from(bias);
  inputs.forEach((input, i) => {
    const factor = input * scales[i];
    for (let j = 0; factor && j < outputs.length; j++) outputs[j] += factor * kernel[i * outputs.length + j];
  });
  return outputs;
}

function blank(id) {
  return Object.assign(byId(id), { width, height }).getContext("2d");
}

function drawLogits(id, logits, [height, width] = content.shape) {
  const pixels = logits.map((x) => 255 / (1 + Math.exp(-x)));
  const image = new ImageData(width, height);
  image.data.set(image.data.map((_, i) => (i % 4 === 3 ? 255 : pixels[(i >> 2) * channels + ((i % 4) % channels)])));
  Object.assign(byId(id), { width, height }).getContext("2d").putImageData(image, 0, 0);
}

function drawDecoded(id, vector) {
  const hidden = dense(layers[0], vector).map((x) => Math.max(x, 0));
  drawLogits(id, dense(layers[1], hidden));
}

// The map.

const map = byId("map");
const MARGIN = 30;
const ranges = [0, 1].map((axis) => extent(points, axis)).map(([low, high]) => (low < high ? [low, high] : [low - 1, low + 1]));
const sprite = Object.assign(new Image(), { src: content.sprite, onload: () => showImage(pointed) });
const decoded = content.decoded && Object.assign(new Image(), { src: content.decoded, onload: sprite.onload });
let pointed = 0;
let held = false;
let cursor = null;

function toCanvas(point) {
  const [x, y] = ranges.map(([low, high], axis) => MARGIN + ((point[axis] - low) / (high - low)) * (map.width - 2 * MARGIN));
  return [x, map.height - y];
}

function fromCanvas([x, y]) {
  const shares = [x, map.height - y].map((value) => (value - MARGIN) / (map.width - 2 * MARGIN));
  return ranges.map(([low, high], axis) => low + shares[axis] * (high - low));
}

const places = points.map(toCanvas);
const grouping = () => groupings[byId("grouping")?.selectedIndex];

function drawMap() {
  const context = map.getContext("2d");
  const circle = (place, radius) => (context.beginPath(), context.arc(...place, radius, 0, 7));
  const groups = grouping();
  context.clearRect(0, 0, map.width, map.height);
  places.forEach((place, i) => {
    context.fillStyle = groups ? groups.colours[groups.codes[i]] : "#0072b2";
    circle(place, places.length > 300 ? 4 : 8);
    context.fill();
  });
  context.strokeStyle = getComputedStyle(map).color;
  context.lineWidth = held ? 7 : 3;
  circle(places[pointed], 14);
  context.stroke();
  context.lineWidth = 3;
  if (cursor) context.strokeRect(...toCanvas(cursor).map((value) => value - 12), 24, 24);
}

function drawLegend() {
  const groups = grouping();
  byId("legend").replaceChildren();
  groups?.names.slice(0, 50).forEach((name, i) => {
    add(byId("legend"), "span", { textContent: name }).style.borderColor = groups.colours[i];
  });
}

function showImage(i) {
  pointed = i;
  const columns = sprite.width / width;
  const corner = [(i % columns) * width, Math.floor(i / columns) * height];
  blank("original").drawImage(sprite, ...corner, width, height, 0, 0, width, height);
  if (decoded) blank("reconstruction").drawImage(decoded, ...corner, width, height, 0, 0, width, height);
  else drawDecoded("reconstruction", vectors[i]);
  const facts = groupings.map(({ title, names, codes }) => `${title} ${names[codes[i]]}`);
  byId("name").textContent = [content.sources[i], ...facts].join(", ") + (held ? " (held)" : "");
  drawMap();
}

// The controls. Each kind returns what a drag on the map does. Without autocomplete, Back cannot
// restore values that the pictures do not show.

function slider(name, min, max, value, oninput) {
  const label = add(byId("controls"), "label", { textContent: name });
  const input = add(label, "input", { type: "range", min, max, step: "any", autocomplete: "off", value, oninput });
  const output = add(label, "output");
  return Object.assign(input, { showValue: (number) => (output.textContent = number.toFixed(2)) });
}

function betweenPrototypes() {
  const choice = (name, selected) => {
    const select = add(add(byId("controls"), "label", { textContent: name }), "select", { autocomplete: "off", onchange: update });
    prototypes.forEach((_, i) => add(select, "option", { textContent: i, selected: i === selected }));
    return select;
  };
  const ends = [choice("From cluster", 0), choice("To cluster", 1)];
  const share = slider("Position", 0, 1, 0.5, update);
  function update() {
    const [from, to] = ends.map((select) => prototypes[select.selectedIndex]);
    ["from", "to"].forEach((id, i) => {
      drawDecoded(id, [from, to][i]);
      byId(id).nextSibling.textContent = `Prototype ${ends[i].selectedIndex}`;
    });
    share.showValue(share.valueAsNumber);
    drawDecoded("decoded", from.map((value, i) => value + share.valueAsNumber * (to[i] - value)));
  }
  update();
  return () => {};
}

// Samples z from the Gaussian mixture: a component by its weight, and then its mean + L·ε.
function sampleOfDensity() {
  const { weights, means, factors } = content.density;
  let left = Math.random();
  const component = Math.max(0, weights.findIndex((weight) => (left -= weight) < 0));
  const noise = means[component].map(() => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random()));
  return means[component].map((mean, i) => mean + dot(factors[component][i], noise));
}

function throughSpace() {
  const [origin, axes] = plane;
  let vector;
  const sliders = origin.map((_, i) => {
    const [low, high] = extent(vectors, i);
    return slider(`z_${i}`, low, high, low, () => moveTo(vector.with(i, sliders[i].valueAsNumber)));
  });
  function moveTo(target) {
    vector = target;
    sliders.forEach((each, i) => each.showValue((each.value = vector[i])));
    cursor = axes.map((axis) => dot(axis, vector) - dot(axis, origin));
    drawDecoded("decoded", vector);
    drawMap();
  }
  moveTo(vectors[0]);
  const buttons = document.querySelectorAll("#samples button");
  buttons.forEach((button, i) => (button.onclick = () => moveTo(content.samples[i])));
  byId("resample")?.addEventListener("click", () => {
    buttons.forEach((button, i) => {
      drawDecoded("decoded", (content.samples[i] = sampleOfDensity()));
      button.firstChild.src = byId("decoded").toDataURL();
    });
    drawDecoded("decoded", vector);
  });
  // A drag moves within the map's plane, and keeps the rest of the nearest image's vector.
  return (point) => {
    const steps = point.map((value, axis) => value - points[pointed][axis]);
    moveTo(vectors[pointed].map((value, i) => value + steps[0] * axes[0][i] + steps[1] * axes[1][i]));
  };
}

const drag = content.poses ? throughPoses() : decoded ? () => {} : prototypes ? betweenPrototypes() : throughSpace();

// The pointer and the keys.

const cheapest = (costs) => costs.indexOf(Math.min(...costs));
let releasing = false;

map.onpointerdown = map.onpointermove = (event) => {
  const pressed = event.buttons & 1;
  if (held && !pressed) return;
  const place = [event.offsetX, event.offsetY].map((value) => (value * map.width) / map.clientWidth);
  const nearest = cheapest(places.map(([x, y]) => Math.hypot(x - place[0], y - place[1])));
  releasing = nearest === pointed && (event.type === "pointerdown" ? held : releasing);
  held = Boolean(pressed);
  showImage(nearest);
  if (pressed) drag(fromCanvas(place));
};

function release() {
  held = releasing = false;
  showImage(pointed);
}

map.onpointerup = () => releasing && release();
addEventListener("keydown", (event) => event.key === "Escape" && release());

// The nearest image ahead, where a step aside counts thrice. At the edge, it is the same one.
function neighbour(ahead) {
  const costs = places.map((place) => {
    const step = place.map((value, axis) => value - places[pointed][axis]);
    const along = dot(step, ahead);
    return along > 0 ? along + 3 * Math.abs(dot(step, [ahead[1], -ahead[0]])) : Infinity;
  });
  return costs.some(Number.isFinite) ? cheapest(costs) : pointed;
}

const KEYS = {
  ArrowLeft: () => neighbour([-1, 0]),
  ArrowRight: () => neighbour([1, 0]),
  ArrowUp: () => neighbour([0, -1]),
  ArrowDown: () => neighbour([0, 1]),
  PageUp: () => (pointed + places.length - 1) % places.length,
  PageDown: () => (pointed + 1) % places.length,
};

map.onkeydown = (event) => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  held = true;
  showImage(KEYS[event.key]());
  drag(points[pointed]);
};

byId("grouping")?.addEventListener("change", () => (drawMap(), drawLegend()));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);
drawLegend();
