// The browser keeps a review, so that it outlasts a reload and is the same in every tab.
// It holds two items for a page: the latest states, and their CSV file until that is saved. A page
// that a later run writes may show other pictures, so it can use only the file.
const MOST_STATES = 100, MOST_STORED_ROWS = 100000; // Browsers grant about 5 MB to all pages on disk.
const itemOf = (kind, key = data.review.key) => `capsules ${kind} ${data.review.galleryId} ${key}`;

// `states` ends with the present one, and Undo goes back through it. `saved` is the last one saved.
const review = { states: [writtenState], saved: null, isStored: true };
const present = () => review.states.at(-1);
const isUnsaved = () => !sameState(present(), review.saved ?? writtenState);

// Browsers may refuse storage to a page on disk, or be full. Returns undefined in that case.
function withStorage(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}

function loadReview() {
  const stored = withStorage(() => JSON.parse(localStorage.getItem(itemOf("states"))));
  if (stored) Object.assign(review, stored);
}

function storeReview() {
  const states = review.states.slice(-Math.max(2, Math.floor(MOST_STORED_ROWS / all.length)));
  review.isStored = withStorage(() => {
    localStorage.removeItem(itemOf("file"));
    localStorage.setItem(itemOf("states"), JSON.stringify({ states, saved: review.saved }));
    if (isUnsaved() && !sameState(present(), writtenState)) localStorage.setItem(itemOf("file"), asCsv(present()));
    return true;
  });
}

// Returns the keys of this folder's other pages that have an item of this kind.
function otherPagesWith(kind) {
  const prefix = itemOf(kind, ""), items = withStorage(() => Object.keys(localStorage)) ?? [];
  return items.filter(item => item.startsWith(prefix) && item !== itemOf(kind)).map(item => item.slice(prefix.length));
}

function forgetPage(key) {
  for (const kind of ["states", "file"]) localStorage.removeItem(itemOf(kind, key));
}
