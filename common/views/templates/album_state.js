// The grouping, and the reviewer's changes to it. The changes are a list of actions, which is
// replayed from the start after each one. That gives undo, and is all that a reload must restore.
const data = JSON.parse(document.getElementById("data").textContent);

function unpacked(text, Type) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}
const [written, order, writtenOriginals, nearest] = ["clusters", "order", "originals", "nearest"].map(name => unpacked(data[name], Int32Array));
const [confidence, outlierScores] = ["confidence", "outlierScores"].map(name => unpacked(data[name], Float32Array));
const sizes = data.sizes && unpacked(data.sizes, Uint32Array);
const all = data.names.map((_, row) => row);
const neighboursOf = row => [...nearest.subarray(row * nearest.length / all.length, (row + 1) * nearest.length / all.length)];

function membersOf(clusters, count) {
  const members = Array.from({ length: count }, () => []);
  for (const row of order) members[clusters[row]].push(row);
  return members;
}

// Returns the group of `clusters` that holds the most of these rows.
function commonest(rows, clusters) {
  const counts = new Map();
  for (const row of rows) counts.set(clusters[row], (counts.get(clusters[row]) ?? 0) + 1);
  return [...counts].reduce((best, each) => (each[1] > best[1] ? each : best), [0, 0])[0];
}

const ACTIONS = {
  name(state, { group, name }) {
    const namesake = state.names.findIndex((other, index) => other === name && index !== group);
    if (name && namesake >= 0) ACTIONS.merge(state, { group, into: namesake });
    else state.names[group] = name;
  },
  merge(state, { group, into }) {
    state.clusters = state.clusters.map(cluster => (cluster === group ? into : cluster));
    state.names[into] ||= state.names[group];
    state.names[group] = "";
  },
  move(state, { rows, into }) {
    const target = into < 0 ? state.names.push("") - 1 : into;
    for (const row of rows) {
      state.clusters[row] = target;
      state.moved.add(row);
    }
  },
  // A name, and the pictures that were moved by hand, follow most of their group into the new cut.
  count(state, { count }) {
    const before = membersOf(state.clusters, state.names.length), names = state.names;
    state.cut = count === data.count ? written : Int32Array.from(unpacked(data.review.cuts[count], Uint8Array));
    Object.assign(state, { count, clusters: state.cut.slice(), names: Array(count).fill("") });
    before.forEach((rows, group) => {
      const heir = commonest(rows, state.cut);
      if (rows.length) state.names[heir] ||= names[group];
      for (const row of rows) if (state.moved.has(row)) state.clusters[row] = heir;
    });
  },
  keep(state, { row }) {
    const best = state.originals[row];
    state.originals = state.originals.map((original, other) => (other === row ? -1 : original === best || other === best ? row : original));
    state.kept.delete(best);
    state.kept.add(row);
  },
};

let actions = [], state;

function replay() {
  const names = data.groups?.slice() ?? Array(data.count).fill("");
  state = { count: data.count, cut: written, clusters: written.slice(), names, originals: writtenOriginals, moved: new Set(), kept: new Set() };
  for (const action of actions) ACTIONS[action.type](state, action);
  state.members = membersOf(state.clusters, state.names.length);
  state.groups = state.members.map((_, group) => group).filter(group => state.members[group].length || !data.review);
  state.copies = new Map();
  state.originals.forEach((best, row) => {
    if (best >= 0) state.copies.set(best, state.copies.get(best) ?? [best]).get(best).push(row);
  });
}

function nameOf(group) {
  let name = `Group ${group}`;
  while (state.names.includes(name)) name += " (new)";
  return state.names[group] || name;
}

// Browsers may refuse storage to a page on disk. The review then lasts as long as the page.
function storeActions() {
  try {
    localStorage.setItem(`review ${data.key}`, JSON.stringify(actions));
    return true;
  } catch {
    return false;
  }
}
try {
  actions = JSON.parse(localStorage.getItem(`review ${data.key}`)) ?? [];
  replay();
} catch {
  actions = [];
  replay();
}

// The file lists the pictures that were placed by hand, and the more typical half of each cluster,
// which carries the names and the merges. All others are left free to follow their neighbours.
function correctionsAsCsv() {
  const regrouped = actions.some(action => action.type !== "keep");
  const typical = regrouped ? membersOf(state.cut, state.count).flatMap(rows => rows.slice(0, Math.ceil(rows.length / 2))) : [];
  const placed = new Set([...state.moved, ...data.review.corrected, ...typical]);
  const cell = text => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = [...new Set([...placed, ...state.kept])].map(row => {
    const group = placed.has(row) ? nameOf(state.clusters[row]) : "";
    return [data.names[row], group, state.kept.has(row) ? "yes" : ""].map(cell).join(",");
  });
  return ["\ufeffsource,group,keep", ...lines, ""].join("\r\n");
}
