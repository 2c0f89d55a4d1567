/** How many characters of a text, and how many steps of a frame, are shown until the reader asks for more. */
const TEXT_AT_ONCE = 20_000;
const STEPS_AT_ONCE = 100;

/** @param {Row} row */
function showDetail(row) {
  const isCall = row.kind === "call";
  const trail = row.above.flatMap((outer) => [button("", () => reveal(outer), outer.name), "›"]);
  const waiting = run.waiting.find(({ call }) => call === row.address);
  const input = row.input.flatMap(([name, text]) => section(name, text, isCall ? "code" : ""));
  const parts = [
    row !== root && make("nav", { class: "trail" }, ...trail),
    make("h2", {}, row.name, badge(row.status)),
    make("p", { class: "measures" }, measures(row)),
    ...section("Needs approval", waiting?.reasons.join("\n"), "problem"),
    ...section("Ending", row.problem && `It ${row.problem}`, "problem"),
    ...input,
    ...section("Preview", waiting?.preview, "code"),
    ...(waiting ? [] : outcome(row)),
    ...(row === root ? section("Changes", run.diff, "code", diffLines) : []),
    row.children.length > 0 && make("div", {}, make("h3", {}, "Steps"), ...steps(row.children)),
  ];
  const detail = byId("detail");
  detail.replaceChildren(make("div", { "data-status": row.status }, ...parts));
  detail.scrollTop = 0;
}

/** @param {Row} row */
function measures({ address, from, to, usage }) {
  const facts = [
    address && `Address ${address}`,
    from > 0 && `began at ${duration(from)}`,
    `took ${duration(to - from)}`,
    usage && `${exact(usage.inputTokens)} tokens in`,
    usage?.cachedTokens && `${exact(usage.cachedTokens)} cached`,
    usage && `${exact(usage.outputTokens)} out`,
    usage?.cost !== undefined && `cost ${money(usage.cost)}`,
  ];
  return facts.flatMap((fact) => (fact ? fact.replaceAll(" ", "\u00a0") : [])).join(" · ");
}

/** @param {Row} row */
function outcome({ kind, status, output }) {
  if (kind === "frame") return section(status === "done" ? "Answer" : "Last words", output, "");
  if (kind !== "call") return section("Message", output, "");
  return section(status === "refused" ? "Refusal" : "Result", output, status === "done" ? "code" : "problem");
}

/** @param {string} title @param {string | null | undefined} text @param {string} style */
function section(title, text, style, draw = marked) {
  if (!text) return [];
  const body = make("div", { class: `text ${style}` }, draw(text.slice(0, TEXT_AT_ONCE)));
  const showAll = () => body.replaceChildren(draw(text));
  if (text.length > TEXT_AT_ONCE) body.append(button("more", showAll, `Show all ${exact(text.length)} characters`));
  return [make("h3", {}, title), body];
}

/** A text with its first matches of the search marked. @param {string} text */
function marked(text) {
  const parts = view.search ? text.split(view.search) : [text];
  const pieces = parts.slice(0, 1000).map((part, n) => (n % 2 ? make("mark", {}, part) : part));
  return make("span", {}, ...pieces, parts.slice(1000).join(""));
}

/** A diff, with its added and removed lines coloured. @param {string} diff */
function diffLines(diff) {
  const lines = make("span", {});
  for (const line of diff.split(/(?<=\n)/)) {
    const isHeading = /^(diff |\+\+\+ |--- |@@ )/.test(line);
    lines.append(make("span", { "data-change": isHeading ? "heading" : line[0] }, line));
  }
  return lines;
}

/** A frame's messages and calls, in order. @param {Row[]} rows @returns {HTMLElement[]} */
function steps(rows) {
  const shown = rows.slice(0, STEPS_AT_ONCE).flatMap((row) => {
    const isText = row.kind === "reply" || row.kind === "note";
    const isShownAbove = row.kind === "reply" && row.output === run.rows[row.parent].output;
    if (isText && (!row.output || isShownAbove)) return [];
    const text = row.output.length > 600 ? `${row.output.slice(0, 600)}…` : row.output;
    const step = button(`step ${row.kind}`, () => reveal(row), isText ? marked(text) : label(row));
    step.dataset.status = row.status;
    step.style.setProperty("--hue", String(row.hue));
    return step;
  });
  const rest = rows.slice(STEPS_AT_ONCE);
  const more = button("more", () => more.replaceWith(...steps(rest)), `Show more (${exact(rest.length)} left)`);
  return rest.length > 0 ? [...shown, more] : shown;
}
