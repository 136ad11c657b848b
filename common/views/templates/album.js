"use strict";
// The address holds the view, so Back works. Cards are made a page at a time, as they are reached.
const data = JSON.parse(document.getElementById("data").textContent);
const view = document.getElementById("view"), search = document.getElementById("search");
const PAGE = 120;
const all = data.names.map((_, row) => row);
const members = Array.from({ length: data.count }, () => []);
for (const row of data.order) members[data.clusters[row]].push(row);
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nearEnd = new IntersectionObserver(
  entries => entries.forEach(entry => entry.isIntersecting && entry.target.extend()),
  { rootMargin: "600px" },
);

// Children that are strings become text, never markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const link = (href, ...children) => make("a", { href }, ...children);
const note = text => make("p", { className: "note" }, text);
const heading = (title, aside = "") => make("h2", {}, ...[title].flat(), " ", make("small", {}, aside));
const image = (row, alt) => data.pictures ? [make("img", { loading: "lazy", alt, src: data.pictures[row] })] : [];

function card(row, detail) {
  const name = data.names[row], lines = [name.split("/").pop(), ...(detail ? [detail(row)] : [])];
  const spans = lines.map(line => make("span", {}, line));
  return make("a", { href: `#picture=${row}`, title: name }, ...image(row, ""), ...spans);
}

function paged(parent, items, render, size) {
  const more = make("button");
  more.onclick = () => {
    const first = more.extend();
    (first.querySelector("a") ?? first).focus();
  };
  let shown = 0;
  more.extend = () => {
    const added = items.slice(shown, (shown += size)).map(render);
    parent.append(...added);
    more.textContent = `Show more of the other ${(items.length - shown).toLocaleString("en")}`;
    more.hidden = shown >= items.length;
    return added[0];
  };
  more.extend();
  if (!more.hidden) nearEnd.observe(more);
  return make("div", {}, parent, more);
}
const grid = (rows, detail) => paged(make("div", { className: "grid" }), rows, row => card(row, detail), PAGE);
const inCluster = row => `cluster ${data.clusters[row]}`;

function clusterHeading(cluster) {
  const size = members[cluster].length;
  const prototype = data.prototypes && size ? [make("img", { className: "prototype", alt: "Its hard prototype", title: "Its hard prototype", src: data.prototypes[cluster] })] : [];
  const share = `${counted(size, data.noun)}, ${(100 * size / all.length).toFixed(1)}%`;
  return heading([...prototype, link(`#cluster=${cluster}`, `Cluster ${cluster}`)], size ? share : "empty");
}

function twoRows() {
  const probe = view.appendChild(make("div", { className: "grid" }));
  const columns = getComputedStyle(probe).gridTemplateColumns.split(" ").length;
  probe.remove();
  return 2 * columns;
}
const PREVIEW = twoRows();

const views = {
  "": () => [paged(make("div"), members.map((_, cluster) => cluster), cluster => {
    const rows = members[cluster];
    const rest = rows.length > PREVIEW ? [link(`#cluster=${cluster}`, `All ${rows.length.toLocaleString("en")} of cluster ${cluster} →`)] : [];
    return make("section", {}, clusterHeading(cluster), grid(rows.slice(0, PREVIEW)), ...rest);
  }, 20)],
  cluster: value => members[value] && [clusterHeading(+value), note("The typical ones come first."), grid(members[value])],
  outliers: () => [
    heading("Odd ones out"),
    note("The farthest from their neighbours come first. A score of 1 is usual."),
    grid([...all].sort((a, b) => data.oddness[b] - data.oddness[a]), row => `score ${data.oddness[row].toFixed(2)}`),
  ],
  duplicates() {
    const sets = new Map();
    data.originals.forEach((first, row) => {
      if (first >= 0) sets.set(first, sets.get(first) ?? [first]).get(first).push(row);
    });
    const section = rows => make("section", {}, heading(data.names[rows[0]], counted(rows.length, data.noun)), grid(rows));
    return [heading("Duplicates and near-duplicates", counted(sets.size, "set")), paged(make("div"), [...sets.values()], section, 30)];
  },
  search(text) {
    const words = plain(text).split(/\s+/);
    data.plain ??= data.names.map(plain);
    const rows = all.filter(row => words.every(word => data.plain[row].includes(word)));
    return [heading(`Names with “${text}”`, counted(rows.length, data.noun)), grid(rows, inCluster)];
  },
  picture(value) {
    if (!data.names[value]) return null;
    const row = +value, cluster = data.clusters[row], rows = members[cluster], place = rows.indexOf(row);
    const facts = [
      [link(`#cluster=${cluster}`, `Cluster ${cluster}`), `, number ${place + 1} of ${rows.length}`],
      [`${data.certainty} ${data.confidence[row].toFixed(2)}`],
      [`Outlier score ${data.oddness[row].toFixed(2)}`],
      data.labels?.[row] && [`Label: ${data.labels[row]}`],
      data.originals[row] >= 0 && ["A duplicate of ", link(`#picture=${data.originals[row]}`, data.names[data.originals[row]])],
      data.root && [link(data.root + data.names[row].split("/").map(encodeURIComponent).join("/"), "Open the original")],
      place > 0 && [make("a", { href: `#picture=${rows[place - 1]}`, id: "ArrowLeft" }, "← Previous")],
      place + 1 < rows.length && [make("a", { href: `#picture=${rows[place + 1]}`, id: "ArrowRight" }, "Next →")],
    ].filter(Boolean).map(parts => make("div", {}, ...parts));
    return [
      heading(data.names[row]),
      make("div", { className: "chosen" }, ...image(row, data.names[row]), make("div", {}, ...facts)),
      heading(`The nearest ${data.noun}s`),
      grid(data.nearest[row], inCluster),
    ];
  },
  counts: () => [document.getElementById("counts").content.cloneNode(true)],
  bad: () => [document.getElementById("bad").content.cloneNode(true)],
};

function show() {
  const [[name, value] = ["", ""]] = new URLSearchParams(location.hash.slice(1));
  nearEnd.disconnect();
  view.replaceChildren(...((Object.hasOwn(views, name) && views[name](value)) || views[""]()));
  if (search.value.trim() !== value) search.value = name === "search" ? value : "";
  for (const tab of document.querySelectorAll("#bar a")) tab.ariaCurrent = tab.hash.slice(1) === name ? "page" : null;
}

// Each entry of the history keeps how far down it was read.
history.scrollRestoration = "manual";
addEventListener("click", event => event.target.closest("a") && history.replaceState({ top: scrollY }, ""));
addEventListener("hashchange", () => {
  show();
  view.focus({ preventScroll: true });
  const top = history.state?.top ?? 0, more = () => view.querySelector(":scope > div > button:not([hidden])");
  while (more() && document.body.scrollHeight < top + innerHeight) more().extend();
  scrollTo(0, top);
});
search.addEventListener("input", () => {
  const text = search.value.trim(), address = "#" + (text && new URLSearchParams({ search: text }));
  history[location.hash.startsWith("#search=") ? "replaceState" : "pushState"](null, "", address);
  show();
});
addEventListener("keydown", event => {
  if (event.target === search || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  } else if (event.key.startsWith("Arrow")) document.getElementById(event.key)?.click();
});
show();
