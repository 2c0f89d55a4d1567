const search = /** @type {HTMLInputElement} */ (byId("search"));

/** Lists what passes the search box and a filter. A fold would hide matches, so all are opened. */
function narrow(filter = view.filter) {
  const literal = search.value.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  view.search = literal ? new RegExp(`(${literal})`, "i") : undefined;
  view.filter = filter;
  for (const choice of byId("filters").children)
    choice.ariaPressed = String(FILTERS[choice.textContent ?? ""] === filter);
  for (const row of ordered) row.folded = false;
  tree.scrollTop = 0;
  list();
  select(wanted.has(view.selected) ? view.selected : (listed.find((row) => wanted.has(row)) ?? view.selected));
}

/** Selects a row, and lifts whatever hides it. @param {Row | undefined} row */
function reveal(row) {
  if (row && !listed.includes(row)) {
    search.value = "";
    narrow(FILTERS.All);
  }
  select(row);
  tree.focus({ preventScroll: true });
}

function zoom() {
  view.zoomed = view.zoomed === root ? view.selected : root;
  byId("zoom").ariaPressed = String(view.zoomed !== root);
  drawAxis();
  drawRows();
}

/** @param {number} by */
function move(by) {
  select(listed[Math.min(Math.max(listed.indexOf(view.selected) + by, 0), listed.length - 1)]);
}

const isOpen = () => view.selected.children.length > 0 && !view.selected.folded;
const rowsInSight = () => Math.floor(tree.clientHeight / ROW_HEIGHT);

/** @type {Record<string, () => void>} */
const KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(rowsInSight()),
  PageUp: () => move(-rowsInSight()),
  Home: () => select(listed[0]),
  End: () => select(listed.at(-1)),
  ArrowLeft: () => (isOpen() ? fold(view.selected, true) : select(view.selected.above.at(-1))),
  ArrowRight: () => (isOpen() ? move(1) : fold(view.selected, false)),
  "/": () => search.select(),
  r: () =>
    reveal(ordered.slice(ordered.indexOf(view.selected) + 1).find(FILTERS.Refused) ?? ordered.find(FILTERS.Refused)),
  z: zoom,
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  // Outside the tree, arrows scroll the detail, and in the search box letters are typed.
  const applies = target === tree || key.length === 1;
  const leave = key === "Enter" || key === "ArrowDown" ? () => tree.focus() : undefined;
  const action = target === search ? leave : applies && KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
});

for (const [name, filter] of Object.entries(FILTERS)) byId("filters").append(button("", () => narrow(filter), name));
search.addEventListener("input", () => narrow());
byId("zoom").addEventListener("click", zoom);
tree.addEventListener("scroll", drawRows, { passive: true });
new ResizeObserver(() => {
  drawAxis();
  drawRows();
}).observe(tree);

showSummary();
showEnding();
narrow();
tree.focus({ preventScroll: true });
