// The controls of a review. The menu of counts only looks at another cut. That cut becomes the
// person's own when they change or save it, or, if it would replace their work, when they say so.
let lookedAt = null; // The count that the menu shows in place of the present state.
const isOnlyLooking = () => lookedAt !== null && hasDecisions(present());
const canRegroup = () => Boolean(data.review) && !isOnlyLooking();
const countOf = state => new Set(state.clusters).size;

function say(text) {
  byId("status").textContent = text;
}

function download(text, name) {
  make("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: name }).click();
  say(`Saved ${name}. To apply it, run your command again with --corrections=PATH/${name}.`);
}

function look(count) {
  lookedAt = count;
  withStorage(() => sessionStorage.setItem(itemOf("count"), count ?? ""));
}

function remember(state) {
  if (!sameState(state, present())) review.states = [...review.states, state].slice(-MOST_STATES);
  storeReview();
}

// Changes the groups that are shown, which makes them the present state.
function regroup(change, ...details) {
  look(null);
  remember(change(shown.state, ...details));
  showControls();
}

function merge(group, into) {
  const merged = `Merged ${nameOf(group)} and ${nameOf(into)}.`;
  regroup(changes.merge, group, into);
  if (location.hash === `#cluster=${group}`) history.replaceState({}, "", `#cluster=${into}`);
  redraw(merged, `#cluster=${into}`);
}

function move(rows, into) {
  regroup(changes.move, rows, into);
  redraw(`Moved ${counted(rows.length, data.noun)} to ${nameOf(groupOf(rows[0]))}.`);
}

// The names are replaced where they stand, so that the click which ended the typing still lands.
function rename(group, name) {
  regroup(changes.rename, group, name);
  for (const element of view.querySelectorAll(`[data-group="${group}"]`)) element.textContent = name;
}

function keep(row) {
  remember(changes.keep(present(), row));
  showControls();
}

function redraw(message = "", focus = null) {
  selected.clear();
  showSelection();
  showAt({ top: scrollY, focus });
  say(message);
}

function select(row, isSelected) {
  selected[isSelected ? "add" : "delete"](row);
  showSelection();
}

function showSelection() {
  byId("selection").hidden = !selected.size;
  const menu = groupMenu("Move to…", "Move", -1, into => move([...selected], into), true);
  byId("selection").replaceChildren(`${counted(selected.size, data.noun)} selected`, menu, button("Clear", () => redraw()));
}

function showMenu() {
  const own = present(), count = countOf(own);
  const isPlain = count in data.review.cuts && sameState(own, changes.recut(own, count));
  const label = each => counted(each, "group") + (each in data.scores ? ` (score ${data.scores[each].toFixed(2)})` : "");
  // The present state has the empty value. If it is one of the plain cuts, it takes that one's place.
  const options = Object.keys(data.review.cuts).map(Number).map(each => new Option(label(each), isPlain && each === count ? "" : each));
  if (!isPlain) options.unshift(new Option(`Your ${counted(count, "group")}`, ""));
  byId("count").replaceChildren(...options);
  byId("count").value = lookedAt ?? "";
  byId("count").hidden = options.length < 2;
}

function showSummary() {
  const ending = hasDecisions(shown.state) ? "with your corrections" : "without corrections";
  const summary = `${counted(all.length, data.noun)} in ${counted(shown.groups.length, "group")}, ${ending}.`;
  byId("summary").textContent = shown.isAsWritten && lookedAt === null ? writtenSummary : summary;
  byId("notices").hidden = lookedAt !== null || !shown.isAsWritten;
}

function showBanners() {
  const banner = (text, ...buttons) => make("p", { className: "banner" }, make("span", {}, text), ...buttons);
  const looking = () => banner(
    `You are only looking at ${lookedAt} groups. Your own groups are unchanged.`,
    button("Back to my groups", () => showCount(null)),
    button(`Replace my names, merges and moves by these ${lookedAt} groups`, () => {
      regroup(state => state);
      redraw("These groups have replaced yours. Undo brings yours back.");
    }),
  );
  const earlier = key => banner(
    "You have unsaved corrections on the page that another run wrote to this folder. You can still save and apply them.",
    button("Save them", () => (download(localStorage.getItem(itemOf("file", key)), "earlier-corrections.csv"), forgetPage(key), showBanners())),
    button("Discard them", () => confirm("Discard those corrections for good?") && (forgetPage(key), showBanners())),
  );
  byId("banners").replaceChildren(...(isOnlyLooking() ? [looking()] : []), ...otherPagesWith("file").map(earlier));
}

// Brings all but the view itself up to date.
function showControls() {
  setShown(lookedAt === null ? present() : changes.recut(present(), lookedAt));
  showSummary();
  showBanners();
  showMenu();
  byId("undo").disabled = review.states.length < 2;
  byId("save").disabled = isOnlyLooking() || sameState(shown.state, writtenState);
  byId("unstored").hidden = review.isStored || !isUnsaved();
  say("");
}

function showCount(count) {
  look(count);
  showControls();
  redraw();
  byId("count").focus();
}

function startReview() {
  loadReview();
  const unsaved = otherPagesWith("file"), count = withStorage(() => sessionStorage.getItem(itemOf("count")));
  otherPagesWith("states").filter(key => !unsaved.includes(key)).forEach(forgetPage);
  if (count in data.review.cuts) lookedAt = +count;
  showControls();

  byId("count").onchange = event => showCount(event.target.value ? +event.target.value : null);
  byId("undo").onclick = () => {
    review.states.pop();
    storeReview();
    look(null);
    showControls();
    redraw("The last change is undone.");
  };
  byId("save").onclick = () => {
    review.saved = shown.state;
    regroup(state => state);
    download(asCsv(present()), "corrections.csv");
  };
  addEventListener("storage", event => {
    if (event.key !== itemOf("states") || !event.newValue) return showBanners();
    loadReview();
    look(null);
    showControls();
    redraw("This now shows what you changed in another tab.");
  });
  addEventListener("beforeunload", event => !review.isStored && isUnsaved() && event.preventDefault());

  // After a change, another control may lie under the pointer. A double click must not press it.
  let hasChanged = false;
  addEventListener("click", event => event.detail < 2 && (hasChanged = Boolean(event.target.closest("#view button, #selection button, #banners button, #save"))), true);
  for (const type of ["mousedown", "click"]) {
    addEventListener(type, event => event.detail > 1 && hasChanged && (event.preventDefault(), event.stopPropagation()), true);
  }
}
const writtenSummary = document.getElementById("summary").textContent;
