// The run as a tree. Only the rows that are in view are made.

import { el, empty } from "./dom.js";
import { count, dollars, duration, nameOf, status } from "./format.js";
import { amend, here } from "./route.js";

const PAGE = 200;
const OPEN_UP_TO = 80;
const memories = new WeakMap();

export function treeTools(query) {
  const find = { type: "search", value: query.find, placeholder: "Find a step", "aria-label": "Find a step" };
  const toggle = ({ target }) => amend({ only: target.checked && "problems" });
  return el(
    "div.tools",
    el("input", { ...find, "aria-keyshortcuts": "/", oninput: ({ target }) => amend({ find: target.value }) }),
    el("label", el("input", { type: "checkbox", checked: Boolean(query.only), onchange: toggle }), "Problems only"),
  );
}

export async function treeView(run, query, redraw) {
  if (!memories.has(run)) memories.set(run, { opened: new Map(), limits: new Map(), revealed: null });
  const memory = memories.get(run);
  const { opened, limits } = memory;
  const chosen = run.spans[query.step];
  const wayDown = new Set(chosen ? [...run.above(chosen), chosen] : []);
  if (chosen && memory.revealed !== chosen.number) run.above(chosen).forEach(({ number }) => opened.set(number, true));
  memory.revealed = chosen?.number;
  const kept = await matching(run, query);
  if (kept?.size === 0) return empty("No step fits.");

  const isOpen = (span) =>
    opened.get(span.number) ?? Boolean(kept || run.spans.length <= OPEN_UP_TO || span.kind !== "agent");
  const change = (map, span, value) => (map.set(span.number, value), redraw());
  const rows = [];

  function add(span, depth) {
    const children = run.children(span).filter((child) => !kept || kept.has(child));
    const open = children.length ? isOpen(span) : null;
    const isStop = span === (chosen && (!kept || kept.has(chosen)) ? chosen : run.spans[0]);
    rows.push(row(run, span, { depth, open, isStop, isChosen: span === chosen }, (to) => change(opened, span, to)));
    if (!open) return;
    const limit = limits.get(span.number) ?? PAGE;
    const shown = children.filter(
      (child, index) => index < limit || wayDown.has(child) || index === children.length - 1,
    );
    for (const child of shown) {
      if (child === shown.at(-1) && shown.length < children.length) {
        const more = { onclick: () => change(limits, span, limit * 5), "data-key": `more-${span.number}` };
        const label = `Show more of the other ${count(children.length - shown.length)}`;
        rows.push(el("div.more", { style: { "--depth": depth + 1 } }, el("button.plain", more, label)));
      }
      add(child, depth + 1);
    }
  }

  add(run.spans[0], 0);
  return el("div.tree", { role: "tree", "aria-label": "Steps" }, rows);
}

/** The spans that fit the filters, and all above them. Null if nothing is filtered. */
async function matching(run, { find = "", only }) {
  if (!find && !only) return null;
  const holding = new Set(find ? await run.search(find) : []);
  const isNamed = (span) =>
    `${nameOf(span)} ${span.hint ?? ""} ${span.reason ?? ""}`.toLowerCase().includes(find.toLowerCase());
  const isProblem = (span) => span.reason || span.retries || span.is_corrected || run.stateOf(span) === "unfinished";
  const fits = (span) => (holding.has(span.number) || isNamed(span)) && (!only || isProblem(span));
  return new Set(run.spans.filter(fits).flatMap((span) => [...run.above(span), span]));
}

function row(run, span, { depth, open, isStop, isChosen }, setOpen) {
  const state = run.stateOf(span);
  const twist = (event) => (event.preventDefault(), setOpen(!open));
  return el(
    "a.row",
    {
      href: here({ step: span.number, cite: null }),
      role: "treeitem",
      tabindex: isStop ? 0 : -1,
      "aria-level": depth + 1,
      "aria-expanded": open === null ? null : String(open),
      "aria-selected": String(isChosen),
      "data-key": `step-${span.number}`,
      "data-kind": span.kind,
      style: { "--depth": depth },
      onkeydown: (event) => onKey(event, open, setOpen),
    },
    el("span.twist", { onclick: open !== null && twist }),
    el("span.name", nameOf(span)),
    state !== "completed" && status(state, span.kind !== "question" && span.reason),
    span.retries && el("span.retried", span.retries === 1 ? "retried" : `retried ${span.retries} times`),
    span.is_corrected && el("span.retried", "sent back"),
    el("span.hint", el("bdi", span.hint)),
    el("span.number", span.tokens && `${count(span.tokens)} tok`),
    run.spans[0].cost && el("span.number.minor", dollars(span.cost)),
    el("span.number.minor", duration(run.seconds(span))),
  );
}

function onKey(event, open, setOpen) {
  const current = event.currentTarget;
  const rows = [...current.parentElement.querySelectorAll(".row")];
  const at = rows.indexOf(current);
  const parent = () => rows.slice(0, at).findLast((other) => Number(other.ariaLevel) < Number(current.ariaLevel));
  const action = {
    ArrowDown: () => rows[at + 1]?.focus(),
    ArrowUp: () => rows[at - 1]?.focus(),
    ArrowRight: () => (open === false ? setOpen(true) : open && rows[at + 1].focus()),
    ArrowLeft: () => (open ? setOpen(false) : parent()?.focus()),
    Home: () => rows[0].focus(),
    End: () => rows.at(-1).focus(),
  }[event.key];
  if (!action || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
}
