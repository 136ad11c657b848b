// Each view returns its elements, or nothing if its address names something that does not exist.
const PAGE = 120; // Cards are made this many at a time, as they are scrolled to.
const byId = id => document.getElementById(id);
const view = byId("view");
const selected = new Set();
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const indexIn = (list, text) => (/^\d+$/.test(text) && +text < list.length ? +text : -1);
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
const button = (label, onclick) => make("button", { type: "button", onclick }, label);
function groupName(group) {
  const element = make("bdi", {}, nameOf(group));
  element.dataset.group = group;
  return element;
}
const groupLink = group => link(`#cluster=${group}`, groupName(group));
const image = (row, alt) => (data.pictures ? [make("img", { loading: "lazy", alt, src: data.pictures[row] })] : []);
const pictureAddress = (row, from) => `#${new URLSearchParams(from ? { picture: row, from } : { picture: row })}`;

function heading(title, aside = "", ...controls) {
  return make("div", { className: "head" }, make("h2", {}, ...[title].flat(), " ", make("small", {}, aside)), ...controls);
}

// A menu of groups with the button that acts on it, since an arrow key already changes a menu.
// Its options are made when it is used, because there may be a thousand groups.
function groupMenu(label, verb, except, choose, offersNew) {
  const act = Object.assign(button(verb, () => choose(+menu.value)), { disabled: true });
  const menu = make("select", { ariaLabel: label, onchange: () => (act.disabled = !menu.value) }, new Option(label, ""));
  menu.onfocus = menu.onpointerdown = () => {
    if (menu.length > 1) return;
    for (const group of shown.groups) if (group !== except) menu.appendChild(new Option(nameOf(group), group)).dataset.group = group;
    if (offersNew) menu.append(new Option("A new group", -1));
  };
  return make("span", { className: "controls" }, menu, act);
}

function card(row, from, detail) {
  const parts = data.names[row].split("/"), name = parts.pop();
  const lines = [name, data.pictures && parts.join("/"), detail?.(row), DECISIONS[shown.state.decided[row]] === "moved" && "✓ Placed by you"].filter(Boolean).map(line => make("span", {}, line));
  const anchor = make("a", { href: pictureAddress(row, from), title: data.names[row] }, ...image(row, ""), ...lines);
  const onchange = event => select(row, event.target.checked);
  const box = make("input", { type: "checkbox", tabIndex: -1, checked: selected.has(row), ariaLabel: `Select ${name}`, onchange });
  return make("div", { className: "card" }, anchor, ...(canRegroup() ? [box] : []));
}

function paged(parent, items, render, size) {
  let made = 0;
  const more = button("", () => {
    const first = more.extend();
    (first.querySelector("a") ?? first).focus();
  });
  more.className = "more";
  more.extend = () => {
    const added = items.slice(made, (made += size)).map(item => render(item));
    parent.append(...added);
    more.textContent = `Show more of the other ${(items.length - made).toLocaleString("en")}`;
    more.hidden = made >= items.length;
    return added[0];
  };
  more.extend();
  if (!more.hidden) nearEnd.observe(more);
  return make("div", {}, parent, more);
}
const grid = (rows, from, detail) => paged(make("div", { className: "grid" }), rows, row => card(row, from, detail), PAGE);
const inGroup = row => groupName(groupOf(row));

function renameButton(group) {
  const start = button("Rename", () => {
    const field = make("input", { value: nameOf(group), placeholder: "Type a name, then Enter", ariaLabel: "The group's name" });
    const typed = () => field.value.trim();
    const isTaken = () => shown.groups.some(other => other !== group && nameOf(other) === typed());
    const finish = isAccepted => {
      field.onblur = null;
      if (isAccepted && typed() && typed() !== nameOf(group)) rename(group, typed());
      field.replaceWith(start);
    };
    const refuse = () => say(`Another group is called ${typed()}. Choose another name, or merge the two.`);
    field.addEventListener("keydown", event => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter" && isTaken()) return refuse();
      finish(event.key === "Enter");
      start.focus();
    });
    field.onblur = () => (isTaken() ? refuse() : finish(true));
    start.replaceWith(field);
    field.select();
    field.focus();
  });
  return start;
}

function groupHeading(group) {
  const size = shown.members[group].length, about = "The cluster's decoded prototype";
  const prototype = data.prototypes && size ? [make("img", { className: "prototype", alt: about, title: about, src: data.prototypes[group] })] : [];
  const share = size ? `${counted(size, data.noun)}, ${((100 * size) / all.length).toFixed(1)}%` : "empty";
  const controls = canRegroup() ? [renameButton(group), groupMenu("Merge into…", "Merge", group, into => merge(group, into))] : [];
  return heading([...prototype, groupLink(group)], share, ...controls);
}

function columnsOfGrid() {
  const probe = view.appendChild(make("div", { className: "grid" }));
  const columns = getComputedStyle(probe).gridTemplateColumns.split(" ").length;
  probe.remove();
  return columns;
}

function fileFacts(row) {
  if (!sizes) return "";
  const [width, height, bytes] = sizes.subarray(3 * row, 3 * row + 3);
  return `${width} × ${height} pixels, ${bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`}`;
}

// A choice changes only the buttons' words, so the set stays in place and keeps the focus.
function copySet(set) {
  const rows = set.slice(0, 200);
  const marks = rows.map(row => (data.review ? button("", () => (keep(row), showChoice())) : make("strong")));
  function showChoice() {
    const kept = keptOf(set), chosen = shown.state.kept.includes(kept) ? "✓ Your choice" : "✓ Best file";
    marks.forEach((mark, index) => {
      mark.textContent = rows[index] === kept ? chosen : data.review ? "Keep this one" : "";
      if (data.review) mark.ariaPressed = rows[index] === kept;
    });
  }
  showChoice();
  const line = (row, index) => {
    const title = make("a", { href: pictureAddress(row, "duplicates"), title: data.names[row] }, data.names[row]);
    const facts = make("small", {}, [fileFacts(row), data.kinds[row] && `Kind of copy: ${data.kinds[row]}`].filter(Boolean).join(" · "));
    return make("div", { className: "copy" }, make("div", {}, ...image(row, "")), make("div", {}, title, facts), marks[index]);
  };
  const rest = set.length > rows.length ? [note(`And ${set.length - rows.length} more, which clusters.csv lists.`)] : [];
  return make("section", { className: "set" }, ...rows.map(line), ...rest);
}

// Returns pairs of groups, by the share of their pictures' neighbours that lie in the other group.
function alikePairs() {
  const links = new Map(), count = shown.members.length, each = nearest.length / all.length;
  nearest.forEach((other, index) => {
    const a = groupOf(Math.floor(index / each)), b = groupOf(other), pair = Math.min(a, b) * count + Math.max(a, b);
    if (a !== b) links.set(pair, (links.get(pair) ?? 0) + 1);
  });
  const pairs = [...links].map(([pair, edges]) => {
    const groups = [Math.floor(pair / count), pair % count];
    return { groups, share: edges / each / (shown.members[groups[0]].length + shown.members[groups[1]].length) };
  });
  return pairs.sort((a, b) => b.share - a.share);
}

// The ordered lists of pictures. A picture's page steps through the list that it was opened from.
const lists = {
  cluster: text => shown.members[indexIn(shown.members, text)],
  outliers: () => (data.byOutlierScore ??= [...all].sort((a, b) => outlierScores[b] - outlierScores[a])),
  duplicates: () => sets.flat(),
  search(text) {
    const wanted = plain(text), words = wanted.split(/\s+/);
    data.plain ??= data.names.map(plain);
    const rows = all.filter(row => words.every(word => data.plain[row].includes(word)));
    const isExact = row => {
      const name = data.plain[row], file = name.split("/").pop();
      return [name, file, file.replace(/\.[^.]*$/, "")].includes(wanted);
    };
    const exact = rows.filter(isExact);
    return Object.assign([...exact, ...rows.filter(row => !isExact(row))], { exact: exact.length });
  },
};

const views = {
  "": () => {
    const preview = 2 * columnsOfGrid();
    const section = group => {
      const rows = shown.members[group];
      const rest = rows.length > preview ? [link(`#cluster=${group}`, `All ${rows.length.toLocaleString("en")} of `, groupName(group), " →")] : [];
      return make("section", {}, groupHeading(group), grid(rows.slice(0, preview)), ...rest);
    };
    return [paged(make("div"), shown.groups, section, 20)];
  },
  cluster(text) {
    const rows = lists.cluster(text), hint = canRegroup() ? " Tick any that belong elsewhere." : "";
    return rows && shown.groups.includes(+text) && [groupHeading(+text), note(`The most typical come first.${hint}`), grid(rows)];
  },
  outliers() {
    const rows = lists.outliers(), odd = rows.filter(row => outlierScores[row] > data.oddFrom);
    const score = row => `score ${outlierScores[row].toFixed(2)}`;
    return [
      heading("Odd ones out", counted(odd.length, data.noun)),
      note(`A score is the distance to the nearest others, where 1 is usual. These score above ${data.oddFrom.toFixed(2)}: they are the least usual 2%, and any others that stand far out.`),
      grid(odd, "outliers", score),
      heading("The others", "from the least usual"),
      grid(rows.slice(odd.length), "outliers", score),
    ];
  },
  duplicates: () => [
    heading("Duplicates", counted(sets.length, "set")),
    note(sets.length ? "The ticked one of each set is the one to keep. Nothing here deletes a file." : `No ${data.noun} is a copy of another.`),
    paged(make("div"), sets, copySet, 30),
  ],
  alike() {
    const pairs = alikePairs(), preview = columnsOfGrid();
    const section = ({ groups: [into, group], share }) => make("section", {},
      heading([groupLink(into), " and ", groupLink(group)], `${(100 * share).toFixed(1)}% of their neighbours lie in the other`, ...(canRegroup() ? [button("Merge", () => merge(group, into))] : [])),
      ...[into, group].map(each => grid(shown.members[each].slice(0, preview))));
    return [note(pairs.length ? "The most similar pairs come first, with a row of typical members for each group." : "No two groups touch."), paged(make("div"), pairs, section, 10)];
  },
  search(text) {
    const rows = lists.search(text);
    return [heading(`Names with “${text}”`, counted(rows.length, data.noun)), grid(rows, `search=${encodeURIComponent(text)}`, inGroup)];
  },
  picture(text, address) {
    const row = indexIn(all, text);
    if (row < 0) return null;
    const group = groupOf(row), [name, value] = firstEntry(address.get("from") ?? "");
    const source = Object.hasOwn(lists, name) && lists[name](value), from = source && source.includes(row) ? address.get("from") : "";
    const rows = from ? source : shown.members[group], place = rows.indexOf(row);
    const step = (offset, id, label) => rows[place + offset] !== undefined && make("a", { href: pictureAddress(rows[place + offset], from), id }, label);
    const set = setOf.get(row) ?? [row], best = keptOf(set), copies = set.filter(other => other !== row).slice(0, 200);
    const facts = [
      [groupLink(group), " ", ...(canRegroup() ? [groupMenu("Move to…", "Move", group, into => move([row], into), true)] : [])],
      shown.isAsWritten && [`${data.certainty} ${confidence[row].toFixed(2)}`],
      [`Outlier score ${outlierScores[row].toFixed(2)}`],
      sizes && [fileFacts(row)],
      data.labels?.[row] && [`Label: ${data.labels[row]}`],
      best !== row && ["A copy of ", link(pictureAddress(best), data.names[best])],
      data.root && [link(data.root + data.names[row].split("/").map(encodeURIComponent).join("/"), "Open the original")],
      [step(-1, "ArrowLeft", "← Previous"), `${place + 1} of ${rows.length.toLocaleString("en")}`, step(1, "ArrowRight", "Next →")].filter(Boolean).flatMap(part => [part, "\u2003"]),
      [make("a", { href: `#${from || `cluster=${group}`}`, id: "Escape" }, "Back to the list (Esc)")],
    ].filter(Boolean).map(parts => make("div", {}, ...parts));
    return [
      heading(data.names[row]),
      make("div", { className: "chosen" }, ...image(row, data.names[row]), make("div", {}, ...facts)),
      heading(`The nearest ${data.noun}s`),
      grid([...copies, ...neighboursOf(row)], "", other => (copies.includes(other) ? "a copy" : inGroup(other))),
    ];
  },
  unread: () => [document.getElementById("unread").content.cloneNode(true)],
};
