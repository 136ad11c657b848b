// The grouping as it was written, and as the page shows it now.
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

const equal = (a, b) => a.length === b.length && a.every((value, index) => value === b[index]);
const defaultNames = count => Array.from({ length: count }, (_, group) => `Group ${group}`);

// Each set of copies, under every row of it. A set keeps its order, whichever copy is chosen.
const setOf = new Map();
writtenOriginals.forEach((best, row) => {
  if (best < 0) return;
  if (!setOf.has(best)) setOf.set(best, [best]);
  setOf.set(row, setOf.get(best)).get(row).push(row);
});
const sets = [...new Set(setOf.values())];

// A state is all that a person can change. It is plain data, and is never changed in place:
//   names     the name of each group
//   clusters  the group of each row
//   decided   for each row, the place in DECISIONS of how the person decided its group
//   kept      the copies that the person chose to keep
const DECISIONS = ["", "named", "merged", "moved"];
const writtenState = {
  names: data.groups ?? defaultNames(data.count),
  clusters: [...written],
  decided: all.map(row => (data.review?.decided[row] ? Math.max(1, DECISIONS.indexOf(data.review.decided[row])) : 0)),
  kept: data.review?.kept ?? [],
};
const sameState = (a, b) => Object.keys(a).every(field => equal(a[field], b[field]));
const hasDecisions = state => state.decided.some(Boolean);

// These functions each return the state after one change.
const changes = {
  recut: (state, count) => ({ ...state, names: defaultNames(count), clusters: [...unpacked(data.review.cuts[count], Uint16Array)], decided: all.map(() => 0) }),
  rename: (state, group, name) => ({ ...state, names: state.names.with(group, name), decided: marked(state, "named", row => state.clusters[row] === group) }),
  merge(state, group, into) {
    const clusters = state.clusters.map(cluster => (cluster === group ? into : cluster));
    const inherits = isUnnamed(state.names[into]) && !isUnnamed(state.names[group]);
    const names = inherits ? state.names.with(into, state.names[group]).with(group, state.names[into]) : state.names;
    return { ...state, names, clusters, decided: marked(state, "merged", row => clusters[row] === into) };
  },
  // The group −1 is a new one.
  move(state, rows, into) {
    const moved = new Set(rows), target = into < 0 ? state.names.length : into;
    const names = into < 0 ? [...state.names, unusedName(state)] : state.names;
    const clusters = state.clusters.map((cluster, row) => (moved.has(row) ? target : cluster));
    return { ...state, names, clusters, decided: marked(state, "moved", row => moved.has(row)) };
  },
  keep: (state, row) => ({ ...state, kept: [...state.kept.filter(other => !setOf.get(row).includes(other)), row].sort((a, b) => a - b) }),
};
const isUnnamed = name => /^Group \d+( \(new\))*$/.test(name);

// A moved picture keeps that mark when its group is named or merged, as DECISIONS ranks them.
function marked(state, decision, isConcerned) {
  const rank = DECISIONS.indexOf(decision);
  return state.decided.map((before, row) => (isConcerned(row) ? Math.max(before, rank) : before));
}

function unusedName(state) {
  let number = state.names.length;
  while (state.names.includes(`Group ${number}`)) number++;
  return `Group ${number}`;
}

// The state that the views draw, with the members of each group and the groups that have any.
let shown;

function setShown(state) {
  const members = membersOf(state.clusters, state.names.length);
  const groups = members.map((_, group) => group).filter(group => members[group].length || !data.review);
  shown = { state, members, groups, isAsWritten: equal(state.clusters, written) };
}
setShown(writtenState);
const nameOf = group => shown.state.names[group];
const groupOf = row => shown.state.clusters[row];
const keptOf = set => set.find(row => shown.state.kept.includes(row)) ?? set[0];

// The file lists every picture, so applying it gives exactly this state.
function asCsv(state) {
  const cell = text => `"${text.replace(/^(?='*\s*[=+\-@])/, "'").replaceAll('"', '""')}"`, kept = new Set(state.kept);
  const line = row => [cell(data.names[row]), cell(state.names[state.clusters[row]]), kept.has(row) ? "yes" : "", DECISIONS[state.decided[row]], data.review.fingerprints[row]].join(",");
  return ["\ufeffsource,group,keep,decided,fingerprint", ...all.map(line), ""].join("\r\n");
}
