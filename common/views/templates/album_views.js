// Each view returns its elements, or nothing if its address names something that does not exist.
const PAGE = 120; // Cards are made this many at a time, as they are scrolled to.
const view = document.getElementById("view");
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
const groupLink = group => link(`#cluster=${group}`, nameOf(group));
const image = (row, alt) => (data.pictures ? [make("img", { loading: "lazy", alt, src: data.pictures[row] })] : []);
const pictureAddress = (row, from) => `#${new URLSearchParams(from ? { picture: row, from } : { picture: row })}`;

function heading(title, aside = "", ...controls) {
  return make("div", { className: "head" }, make("h2", {}, ...[title].flat(), " ", make("small", {}, aside)), ...controls);
}

// Its options are made when it is first used, since there may be a thousand groups.
function groupMenu(label, except, choose, offersNew) {
  const menu = make("select", { ariaLabel: label, onchange: () => choose(+menu.value) }, new Option(label, ""));
  menu.onfocus = menu.onpointerdown = () => {
    if (menu.length > 1) return;
    menu.append(...state.groups.filter(group => group !== except).map(group => new Option(nameOf(group), group)));
    if (offersNew) menu.append(new Option("A new group", -1));
  };
  return menu;
}

function card(row, from, detail) {
  const parts = data.names[row].split("/"), name = parts.pop();
  const lines = [name, data.pictures && parts.join("/"), detail?.(row)].filter(Boolean).map(line => make("span", {}, line));
  const anchor = make("a", { href: pictureAddress(row, from), title: data.names[row] }, ...image(row, ""), ...lines);
  const onchange = event => select(row, event.target.checked);
  const box = make("input", { type: "checkbox", tabIndex: -1, checked: selected.has(row), ariaLabel: `Select ${name}`, onchange });
  return make("div", { className: "card" }, anchor, ...(data.review ? [box] : []));
}

function paged(parent, items, render, size) {
  let shown = 0;
  const more = button("", () => {
    const first = more.extend();
    (first.querySelector("a") ?? first).focus();
  });
  more.className = "more";
  more.extend = () => {
    const added = items.slice(shown, (shown += size)).map(item => render(item));
    parent.append(...added);
    more.textContent = `Show more of the other ${(items.length - shown).toLocaleString("en")}`;
    more.hidden = shown >= items.length;
    return added[0];
  };
  more.extend();
  if (!more.hidden) nearEnd.observe(more);
  return make("div", {}, parent, more);
}
const grid = (rows, from, detail) => paged(make("div", { className: "grid" }), rows, row => card(row, from, detail), PAGE);
const inGroup = row => nameOf(state.clusters[row]);

function renameButton(group) {
  const rename = button("Rename", () => {
    const field = make("input", { value: state.names[group], placeholder: "Type a name, then Enter", ariaLabel: "The group's name" });
    const finish = keep => {
      field.onblur = null;
      if (keep && field.value.trim() !== state.names[group]) act({ type: "name", group, name: field.value.trim() });
      else field.replaceWith(rename);
    };
    field.onkeydown = event => ["Enter", "Escape"].includes(event.key) && (event.preventDefault(), finish(event.key === "Enter"));
    field.onblur = () => finish(true);
    rename.replaceWith(field);
    field.select();
    field.focus();
  });
  return rename;
}

function groupHeading(group) {
  const size = state.members[group].length, about = "The cluster's decoded prototype";
  const prototype = data.prototypes && size ? [make("img", { className: "prototype", alt: about, title: about, src: data.prototypes[group] })] : [];
  const share = size ? `${counted(size, data.noun)}, ${((100 * size) / all.length).toFixed(1)}%` : "empty";
  const controls = data.review ? [renameButton(group), groupMenu("Merge into…", group, into => act({ type: "merge", group, into }))] : [];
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

function copyRow(row) {
  const isKept = state.originals[row] < 0;
  const kind = data.kinds[row] ? `Kind of copy: ${data.kinds[row]}` : isKept ? "" : "The best file";
  const mark = isKept ? make("strong", {}, state.kept.has(row) ? "✓ Your choice" : "✓ Best file") : "";
  const choose = !isKept && data.review ? button("Keep this one", () => act({ type: "keep", row })) : mark;
  const title = make("a", { href: pictureAddress(row, "duplicates"), title: data.names[row] }, data.names[row]);
  const facts = make("small", {}, [fileFacts(row), kind].filter(Boolean).join(" · "));
  return make("div", { className: "copy" }, make("div", {}, ...image(row, "")), make("div", {}, title, facts), choose);
}

// Returns pairs of groups, by the share of their pictures' neighbours that lie in the other group.
function alikePairs() {
  const links = new Map(), count = state.names.length, each = nearest.length / all.length;
  nearest.forEach((other, index) => {
    const a = state.clusters[Math.floor(index / each)], b = state.clusters[other], pair = Math.min(a, b) * count + Math.max(a, b);
    if (a !== b) links.set(pair, (links.get(pair) ?? 0) + 1);
  });
  const pairs = [...links].map(([pair, edges]) => {
    const groups = [Math.floor(pair / count), pair % count];
    return { groups, share: edges / each / (state.members[groups[0]].length + state.members[groups[1]].length) };
  });
  return pairs.sort((a, b) => b.share - a.share);
}

// The ordered lists of pictures. A picture's page steps through the list that it was opened from.
const lists = {
  cluster: text => state.members[indexIn(state.members, text)],
  outliers: () => (data.byOutlierScore ??= [...all].sort((a, b) => outlierScores[b] - outlierScores[a])),
  duplicates: () => [...state.copies.values()].flat(),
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
      const rows = state.members[group];
      const rest = rows.length > preview ? [link(`#cluster=${group}`, `All ${rows.length.toLocaleString("en")} of ${nameOf(group)} →`)] : [];
      return make("section", {}, groupHeading(group), grid(rows.slice(0, preview)), ...rest);
    };
    return [paged(make("div"), state.groups, section, 20)];
  },
  cluster(text) {
    const rows = lists.cluster(text), hint = data.review ? " Tick any that belong elsewhere." : "";
    return rows && state.groups.includes(+text) && [groupHeading(+text), note(`The most typical come first.${hint}`), grid(rows)];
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
    heading("Duplicates", counted(state.copies.size, "set")),
    note(state.copies.size ? "The first of each set is the one to keep. Nothing here deletes a file." : `No ${data.noun} is a copy of another.`),
    paged(make("div"), [...state.copies.values()], rows => make("section", { className: "set" }, ...rows.slice(0, 200).map(copyRow), ...(rows.length > 200 ? [note(`And ${rows.length - 200} more, which clusters.csv lists.`)] : [])), 30),
  ],
  alike() {
    const pairs = alikePairs(), preview = columnsOfGrid();
    const section = ({ groups: [into, group], share }) => make("section", {},
      heading([groupLink(into), " and ", groupLink(group)], `${(100 * share).toFixed(1)}% of their neighbours lie in the other`, ...(data.review ? [button("Merge", () => act({ type: "merge", group, into }))] : [])),
      ...[into, group].map(each => grid(state.members[each].slice(0, preview))));
    return [note(pairs.length ? "The most similar pairs come first, with a row of typical members for each group." : "No two groups touch."), paged(make("div"), pairs, section, 10)];
  },
  search(text) {
    const rows = lists.search(text);
    return [heading(`Names with “${text}”`, counted(rows.length, data.noun)), grid(rows, `search=${encodeURIComponent(text)}`, inGroup)];
  },
  picture(text, address) {
    const row = indexIn(all, text);
    if (row < 0) return null;
    const group = state.clusters[row], [name, value] = firstEntry(address.get("from") ?? "");
    const source = Object.hasOwn(lists, name) && lists[name](value), from = source && source.includes(row) ? address.get("from") : "";
    const rows = from ? source : state.members[group], place = rows.indexOf(row);
    const step = (offset, id, label) => rows[place + offset] !== undefined && make("a", { href: pictureAddress(rows[place + offset], from), id }, label);
    const best = state.originals[row], copies = (state.copies.get(best < 0 ? row : best) ?? []).filter(other => other !== row).slice(0, 200);
    const facts = [
      [groupLink(group), " ", ...(data.review ? [groupMenu("Move to…", group, into => act({ type: "move", rows: [row], into }), true)] : [])],
      group === written[row] && state.cut === written && [`${data.certainty} ${confidence[row].toFixed(2)}`],
      [`Outlier score ${outlierScores[row].toFixed(2)}`],
      sizes && [fileFacts(row)],
      data.labels?.[row] && [`Label: ${data.labels[row]}`],
      best >= 0 && ["A copy of ", link(pictureAddress(best), data.names[best])],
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
