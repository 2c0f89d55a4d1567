/**
 * @typedef {{inputTokens: number, outputTokens: number, cachedTokens: number, cost?: number}} Usage
 *
 * @typedef {object} Row The fields down to `to` come with the page. The rest are worked out below.
 * @property {"frame" | "reply" | "call" | "note"} kind
 * @property {string} address
 * @property {number} parent
 * @property {string} name
 * @property {string} status
 * @property {[string, string][]} input
 * @property {string} output
 * @property {string} [problem]
 * @property {Usage} [usage] A frame's is the sum of its own replies'.
 * @property {number} from
 * @property {number} to
 * @property {Row[]} above From the root down.
 * @property {Row[]} children
 * @property {number} hue
 * @property {number} refusals How many there are below it.
 * @property {boolean} [folded]
 *
 * @typedef {object} Run
 * @property {string} id
 * @property {number} started
 * @property {string | null} after
 * @property {number} calls
 * @property {Usage} usage
 * @property {{call: string, preview: string | null, reasons: string[]}[]} waiting
 * @property {{at: number, length: number}[]} pauses
 * @property {Row[]} rows
 * @property {string} diff
 */

/** @type {Run} */
const run = JSON.parse(byId("data").textContent ?? "");
const root = run.rows[0];

/** Red and amber are left out, since they mean trouble. */
const HUES = [278, 195, 325, 150, 240, 115, 302, 172];
/** @type {Map<string, number>} */
const hues = new Map();

for (const row of run.rows) {
  const parent = run.rows[row.parent];
  if (row.kind === "frame" && !hues.has(row.name)) hues.set(row.name, HUES[hues.size % HUES.length]);
  row.hue = (row.kind === "frame" && hues.get(row.name)) || parent.hue;
  row.children = [];
  row.refusals = 0;
  row.above = row === root ? [] : [...parent.above, parent];
  if (row !== root) parent.children.push(row);
  if (row.status === "refused") for (const outer of row.above) outer.refusals += 1;
  if (row.usage) {
    parent.usage ??= { inputTokens: 0, outputTokens: 0, cachedTokens: 0 };
    for (const key of /** @type {(keyof Usage)[]} */ (Object.keys(row.usage))) {
      parent.usage[key] = (parent.usage[key] ?? 0) + (row.usage[key] ?? 0);
    }
  }
}

/** @type {(row: Row) => Row[]} */
const subtree = (row) => [row, ...row.children.flatMap(subtree)];
/** Every row, in the order of the tree. */
const ordered = subtree(root);

/** @type {Record<string, (row: Row) => boolean>} */
const FILTERS = {
  All: () => true,
  Frames: (row) => row.kind === "frame",
  Refused: (row) => row.status === "refused",
  Problems: (row) => row.status !== "done",
};

/** What the reader has chosen. */
const view = {
  selected: root,
  filter: FILTERS.All,
  /** @type {RegExp | undefined} */
  search: undefined,
  /** The row whose time the timeline spans. */
  zoomed: root,
};

/** @param {Row} row */
function isWanted(row) {
  const found = (/** @type {string | undefined} */ text) => view.search?.test(text ?? "") ?? true;
  return view.filter(row) && [row.name, row.output, row.problem, ...row.input.flat()].some(found);
}

/** A row's line of text. @param {Row} row */
function gist(row) {
  const text = row.input.map(([, value]) => value.slice(0, 200)).join(" · ") || (row.kind === "call" ? "" : row.output);
  const tokens = row.kind === "reply" && row.usage && row.usage.inputTokens + row.usage.outputTokens;
  return text.slice(0, 200) || (tokens ? `${compact(tokens)} tokens` : "");
}

/** A row's icon, name, text and warnings, on one line. @param {Row} row */
function label(row, depth = 0) {
  return make(
    "span",
    { class: "label" },
    make("span", { class: "indent", "--depth": depth }),
    make("span", { class: "icon" }),
    make("span", { class: "name" }, row.name),
    make("span", { class: "gist" }, gist(row)),
    row.status !== "done" && badge(row.status),
    row.refusals > 0 && badge("failed", `${exact(row.refusals)} refused`),
  );
}
