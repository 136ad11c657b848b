// The address holds the view, so Back works. Each entry of the history also keeps how far down it
// was scrolled, and which link had the focus.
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
    if (event.key === "z" && data.review) byId("undo").click();
    return;
  }
  if (event.key === "/") search.focus();
  else if (event.key === " " && current && canRegroup()) current.nextSibling.click();
  else if (event.key.startsWith("Arrow") && current) cardTowards(event.key, current)?.focus();
  else if (["ArrowLeft", "ArrowRight", "Escape"].includes(event.key) && byId(event.key)) byId(event.key).click();
  else if (event.key === "ArrowRight") view.querySelector(".card a")?.focus();
  else return;
  event.preventDefault();
});

byId("about").open = !matchMedia("(max-width: 40rem)").matches;
if (data.review) startReview();
showAt(history.state ?? {});
