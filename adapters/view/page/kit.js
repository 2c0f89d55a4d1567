/**
 * Makes an element. Strings become text nodes: nothing on this page is ever parsed as markup.
 * @param {string} tag
 * @param {Record<string, string | number | boolean | undefined>} attributes Names that start with `--` are styles.
 * @param {...(Node | string | false | undefined)} children
 */
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {(Node | string | false | undefined)[]} children */
const present = (children) => children.filter((child) => child !== false && child !== undefined);

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} classes @param {() => void} action @param {...(Node | string)} children */
function button(classes, action, ...children) {
  const element = make("button", { type: "button", class: classes }, ...children);
  element.addEventListener("click", action);
  return element;
}

/** @param {string} status */
const badge = (status, text = status) => make("span", { class: "badge", "data-status": status }, text);

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const exact = new Intl.NumberFormat("en").format;
const money = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** @param {number} ms */
function duration(ms) {
  const seconds = Math.round(ms / 1000);
  const minutes = Math.round(seconds / 60);
  if (ms < 1000) return `${ms} ms`;
  if (seconds < 60) return `${Number((ms / 1000).toFixed(1))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}
