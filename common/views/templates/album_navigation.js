// The address holds the view, so Back works. Each entry of the history also keeps how far down it
// was scrolled, and which link had the focus.
const byId = id => document.getElementById(id);
const search = byId("search");
const firstEntry = text => [...new URLSearchParams(text)][0] ?? ["", ""];

function show() {
  const address = new URLSearchParams(location.hash.slice(1)), [name, value] = firstEntry(address);
  nearEnd.disconnect();
  view.replaceChildren(...((Object.hasOwn(views, name) && views[name](value, address)) || views[""]()));
  if (search.value.trim() !== value || name !== "search") search.value = name === "search" ? value : "";
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.hash.slice(1) === name ? "page" : null;
}

function rememberPlace(focused = document.activeElement) {
  history.replaceState({ ...history.state, top: scrollY, focus: view.contains(focused) ? focused.hash : null }, "");
}

function showAt({ top = 0, focus = null }) {
  show();
  const more = () => view.querySelector(":scope > div > .more:not([hidden])");
  const target = () => focus && [...view.querySelectorAll("a")].find(anchor => anchor.hash === focus);
  while (more() && document.body.scrollHeight < top + 2 * innerHeight) more().extend();
  (target() || view).focus({ preventScroll: true });
  scrollTo(0, top);
}

// The review.

function select(row, isSelected) {
  selected[isSelected ? "add" : "delete"](row);
  showSelection();
}

function showSelection() {
  const clear = () => (selected.clear(), showSelection(), showAt({ top: scrollY }));
  const move = into => act({ type: "move", rows: [...selected], into });
  byId("selection").hidden = !selected.size;
  byId("selection").replaceChildren(`${counted(selected.size, data.noun)} selected`, groupMenu("Move to…", -1, move, true), button("Clear", clear));
}

function showReview() {
  if (!data.review) return;
  const counts = [data.count, ...Object.keys(data.review.cuts).map(Number)].sort((a, b) => a - b);
  const label = count => `${count} groups` + (count in data.scores ? ` (score ${data.scores[count].toFixed(2)})` : "");
  byId("count").replaceChildren(...counts.map(count => new Option(label(count), count, false, count === state.count)));
  byId("count").hidden = counts.length < 2;
  byId("undo").hidden = byId("save").hidden = !actions.length;
}

function setActions(changed) {
  actions = changed;
  byId("status").textContent = storeActions() ? "" : "This browser keeps nothing for this page, so save your corrections before you close it.";
  selected.clear();
  replay();
  showSelection();
  showReview();
  showAt({ top: scrollY });
}
const act = action => setActions([...actions, action]);

if (data.review) {
  byId("count").onchange = event => act({ type: "count", count: +event.target.value });
  byId("undo").onclick = () => setActions(actions.slice(0, -1));
  byId("save").onclick = () => {
    const href = URL.createObjectURL(new Blob([correctionsAsCsv()], { type: "text/csv" }));
    make("a", { href, download: "corrections.csv" }).click();
    byId("status").textContent = "Saved corrections.csv. To apply it, run your command again with --corrections=PATH/corrections.csv.";
  };
}

// The history, the search and the keys.

let scrolling;
history.scrollRestoration = "manual";
addEventListener("scroll", () => (clearTimeout(scrolling), (scrolling = setTimeout(rememberPlace, 150))));
view.addEventListener("focusin", () => (clearTimeout(scrolling), (scrolling = setTimeout(rememberPlace, 150))));
addEventListener("beforeunload", () => rememberPlace());

let stepsFromList = 0; // The next picture lies this many entries of the history after its list.
addEventListener("click", event => {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor) return;
  clearTimeout(scrolling);
  rememberPlace(anchor);
  const steps = history.state.stepsFromList ?? 0, isOnPicture = location.hash.startsWith("#picture=");
  if (anchor.id === "Escape" && steps) {
    event.preventDefault();
    history.go(-steps);
  }
  stepsFromList = anchor.hash.startsWith("#picture=") && (steps || !isOnPicture) ? steps + 1 : 0;
});
addEventListener("hashchange", () => {
  clearTimeout(scrolling);
  if (!history.state) history.replaceState({ stepsFromList }, "");
  stepsFromList = 0;
  showAt(history.state);
});

search.addEventListener("input", () => {
  const text = search.value.trim(), address = "#" + (text && new URLSearchParams({ search: text }));
  if (location.hash.startsWith("#search=")) history.replaceState({}, "", address);
  else rememberPlace(), history.pushState({}, "", address);
  show();
  scrollTo(0, 0);
});
search.addEventListener("keydown", event => {
  if (event.key !== "Enter" || !search.value.trim()) return;
  const rows = lists.search(search.value.trim()), first = view.querySelector(".card a");
  if (rows.length === 1 || rows.exact === 1) first.click();
  else first?.focus();
});

// Returns the card that an arrow key leads to: the next one, or the nearest in the next row.
function cardTowards(key, current) {
  const anchors = [...view.querySelectorAll(".card a")], index = anchors.indexOf(current);
  const sign = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1, from = current.getBoundingClientRect();
  if (key === "ArrowRight" || key === "ArrowLeft") return anchors[index + sign];
  const ahead = (sign > 0 ? anchors.slice(index + 1) : anchors.slice(0, index).reverse()).slice(0, 100);
  const boxes = ahead.map(anchor => [anchor, anchor.getBoundingClientRect()]).filter(([, box]) => Math.abs(box.top - from.top) > 1);
  const row = boxes.filter(([, box]) => Math.abs(box.top - boxes[0][1].top) <= 1);
  return row.sort((a, b) => Math.abs(a[1].left - from.left) - Math.abs(b[1].left - from.left))[0]?.[0];
}

addEventListener("keydown", event => {
  if (event.target.matches?.("input:not([type=checkbox]), select") || event.altKey) return;
  const current = event.target.closest?.(".card")?.querySelector("a");
  if (event.ctrlKey || event.metaKey) {
    if (event.key === "z" && actions.length) byId("undo").click();
    return;
  }
  if (event.key === "/") search.focus();
  else if (event.key === " " && current && data.review) current.nextSibling.click();
  else if (event.key.startsWith("Arrow") && current) cardTowards(event.key, current)?.focus();
  else if (["ArrowLeft", "ArrowRight", "Escape"].includes(event.key) && byId(event.key)) byId(event.key).click();
  else if (event.key === "ArrowRight") view.querySelector(".card a")?.focus();
  else return;
  event.preventDefault();
});

byId("about").open = !matchMedia("(max-width: 40rem)").matches;
showReview();
showAt(history.state ?? {});
