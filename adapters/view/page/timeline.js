/** In pixels, as in timeline.css. */
const ROW_HEIGHT = 28;
const tree = byId("tree");

/** The rows that pass the search and the filter. @type {Set<Row>} */
let wanted = new Set();
/** Those rows and the rows above them, less what is folded away. @type {Row[]} */
let listed = [];

function list() {
  wanted = new Set(ordered.filter(isWanted));
  const kept = new Set(wanted);
  for (const row of wanted) for (const outer of row.above) kept.add(outer);
  listed = ordered.filter((row) => kept.has(row) && !row.above.some((outer) => outer.folded));
  const all = exact(ordered.length);
  byId("count").textContent = wanted.size < ordered.length ? `${exact(wanted.size)} of ${all} rows` : `${all} rows`;
  byId("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  drawRows();
}

const timeShown = () => Math.max(view.zoomed.to - view.zoomed.from, 1);
/** A time as a percentage of the lane. @param {number} ms */
const across = (ms) => Math.min(Math.max((ms - view.zoomed.from) / timeShown(), 0), 1) * 100;
/** @param {number} from @param {number} to */
const isInView = (from, to) => to >= view.zoomed.from && from <= view.zoomed.to;
const pausesInView = () => run.pauses.filter(({ at }) => isInView(at, at));

function drawAxis() {
  const least = (timeShown() * 48) / Math.max(byId("axis").clientWidth, 48);
  const unit = [3_600_000, 60_000, 1000].find((unit) => unit / 2 <= least) ?? 1;
  const steps = [1, 2, 5, 10, 20, 30, 60, 100, 200, 500].map((multiple) => multiple * unit);
  const step = steps.find((step) => step >= least) ?? timeShown();
  const ticks = Array.from({ length: Math.floor(timeShown() / step) + 1 }, (_, n) => {
    const text = n ? duration(n * step).replace(/ 0[sm]$/, "") : "0";
    return make("span", { class: "tick", "--at": `${across(view.zoomed.from + n * step)}%` }, text);
  });
  const pauses = pausesInView().map(({ at, length }) =>
    make("span", { class: "tick paused", "--at": `${across(at)}%` }, `paused ${duration(length)}`),
  );
  byId("axis").replaceChildren(...ticks, ...pauses);
  tree.style.setProperty("--step", `${(step / timeShown()) * 100}%`);
}

/** Only the rows in sight exist as elements, so a long run costs no more than a short one. */
function drawRows() {
  const first = Math.max(Math.floor(tree.scrollTop / ROW_HEIGHT) - 10, 0);
  const inSight = listed.slice(first, first + Math.ceil(tree.clientHeight / ROW_HEIGHT) + 20);
  byId("rows").replaceChildren(...inSight.map((row, n) => rowElement(row, first + n)));
  tree.setAttribute("aria-activedescendant", `row-${listed.indexOf(view.selected)}`);
}

/** @param {Row} row @param {number} place */
function rowElement(row, place) {
  const attributes = {
    id: `row-${place}`,
    class: `row ${row.kind} ${wanted.has(row) ? "" : "context"}`,
    role: "treeitem",
    "aria-level": row.above.length + 1,
    "aria-selected": row === view.selected,
    "aria-expanded": row.children.length > 0 ? !row.folded : undefined,
    "data-status": row.status,
    "--top": `${place * ROW_HEIGHT}px`,
    "--hue": row.hue,
  };
  const bar = { class: "bar", "--at": `${across(row.from)}%`, "--length": `${across(row.to) - across(row.from)}%` };
  const pauses = pausesInView().map(({ at }) => make("span", { class: "pause", "--at": `${across(at)}%` }));
  const element = make(
    "div",
    attributes,
    label(row, row.above.length),
    make("span", { class: "lane" }, isInView(row.from, row.to) && make("span", bar), ...pauses),
    make("span", { class: "time" }, row.to > row.from && duration(row.to - row.from)),
  );
  element.addEventListener("click", ({ target }) => {
    if (row.children.length > 0 && target instanceof Element && target.matches(".icon")) fold(row, !row.folded);
    else select(row);
  });
  return element;
}

/** @param {Row} row @param {boolean} folded */
function fold(row, folded) {
  row.folded = folded;
  list();
}

/** @param {Row | undefined} row */
function select(row) {
  if (!row) return;
  view.selected = row;
  const top = listed.indexOf(row) * ROW_HEIGHT;
  if (top >= 0) tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW_HEIGHT - tree.clientHeight));
  drawRows();
  showDetail(row);
}
