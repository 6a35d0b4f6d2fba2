// Every element is made here, and every string becomes a text node.

// Controls other than tab and newline, and the marks that reorder text, are spelt out.
const UNSAFE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const spelt = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
// These hold text in any language, so each takes its direction from that text.
const USERS_TEXT = new Set(["h1", "pre", "textarea", "input"]);

/** el("a.cite", { href }, "1"). The attributes may be left out. Children that are null or false are dropped. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (USERS_TEXT.has(tag)) element.dir = "auto";
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child).replace(UNSAFE, spelt));
  }
  return element;
}

/** Show `content` in `container`. What the reader has opened, scrolled and focused stays, and so does what is unchanged. */
export function paint(container, content) {
  const folds = new Map([...container.querySelectorAll("details[data-key]")].map((old) => [old.dataset.key, old.open]));
  for (const fold of content.querySelectorAll("details[data-key]"))
    fold.open = folds.get(fold.dataset.key) ?? fold.open;
  if (container.firstChild?.isEqualNode(content)) return;
  const focused = container.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = container.querySelector(".window")?.scrollTop;
  container.replaceChildren(content);
  if (scrolled) content.querySelector(".window")?.scrollTo(0, scrolled);
  if (!focused) return;
  const controls = [...content.querySelectorAll("a, button, summary, [tabindex]")];
  controls.find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

let release = Promise.resolve();
addEventListener("pointerdown", ({ button }) => {
  if (button !== 0) return;
  release = new Promise((resolve) => {
    const over = new AbortController();
    const end = () => (over.abort(), setTimeout(resolve));
    for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
      addEventListener(name, end, { signal: over.signal });
    }
  });
});

/** Wait for this before a live repaint: a link that is replaced between press and release loses its click. */
export function released() {
  return release;
}

function identity(control) {
  return control.dataset.key ?? control.getAttribute("href") ?? control.parentElement?.dataset.key;
}

export function section(title, ...content) {
  return el("section", el("h3", title), ...content);
}

export function fold(key, title, ...content) {
  return el("details", { "data-key": key }, el("summary", title), ...content);
}

/** Show a list from its top after a move to another of its pages, and take the keyboard there too. */
export function startOver(list) {
  scrollTo(0, 0);
  list.tabIndex = -1;
  list.focus({ preventScroll: true });
}

export function empty(text) {
  return el("p.empty", text);
}

/** A column whose name starts with ">" holds numbers. */
export function table(columns, rows) {
  const cell = (tag, index, content) => el(columns[index].startsWith(">") ? `${tag}.number` : tag, content);
  const head = el(
    "tr",
    columns.map((name, index) => cell("th", index, name.replace(/^>/, ""))),
  );
  const body = rows.map((row) =>
    el(
      "tr",
      row.map((content, index) => cell("td", index, content)),
    ),
  );
  return el("div.scrolls", el("table", el("thead", head), el("tbody", body)));
}

export function facts(...items) {
  return el(
    "p.facts",
    items.filter(Boolean).map((item) => el("span", item)),
  );
}

export function meter(share) {
  return el("span.meter", el("span", { style: { width: `${Math.min(100, 100 * share)}%` } }));
}
