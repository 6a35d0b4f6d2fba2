// An output as a document, with citations that open their source.

import { el, empty, fold, section, table } from "./dom.js";
import { status } from "./format.js";
import { currentRoute, here } from "./route.js";

export async function answerView(run) {
  const { state, reason, detail } = run.about;
  const { result } = await run.part("steps/0");
  const isStopped = reason && state !== "waiting";
  const absent = { running: "The team is still at work.", waiting: "The run is waiting. It has no answer yet." };
  return el(
    "div.answer",
    isStopped && el("p.ending", { "data-state": state }, status(state, reason), el("span", detail)),
    result?.blocks.length
      ? [output(result, 0), review(result), sources(result), asJson(result)]
      : empty(absent[state] ?? "The run gave no output."),
  );
}

/** `step` is the span whose output this is. */
export function output({ blocks, citations }, step) {
  const piece = (part) => (typeof part === "number" ? cite("a.cite", step, part, citations[part - 1], part) : part);
  const line = (parts) => parts.map(piece);
  const draw = {
    heading: ({ level, text }) => el(`h${level + 1}`, text),
    paragraph: (block) => el("p", line(block.line)),
    bullets: ({ items }) =>
      el(
        "ul",
        items.map((item) => el("li", line(item))),
      ),
    grid: ({ columns, rows }) =>
      table(
        columns.map((name) => ` ${name}`),
        rows.map((row) => row.map(line)),
      ),
  };
  return el(
    "article.output",
    blocks.map((block) => draw[block.kind](block)),
  );
}

export function asJson({ json }) {
  return json && fold("json", "As JSON", el("pre", json));
}

function cite(selector, step, number, { place }, ...content) {
  const key = `${step}.${number}`;
  const isOpen = currentRoute().query.cite === key;
  const label = selector === "a.cite" ? `Citation ${number}: ${place}` : null;
  const attributes = { title: label && place, "aria-label": label, "aria-current": isOpen && "true" };
  return el(selector, { ...attributes, href: here({ cite: key }), "data-key": `${selector}-${key}` }, ...content);
}

function review({ is_checked, approved }) {
  const critic = {
    true: "Approved by the critic.",
    false: "Not approved by the critic.",
    null: "No critic reviewed this.",
  };
  if (!is_checked && approved === null) return null;
  return el(
    "p.review",
    { "data-approved": String(approved) },
    is_checked && "Every quote was found in its source. ",
    critic[approved],
  );
}

function sources({ citations }) {
  const source = (citation, index) =>
    cite(
      "a.source",
      0,
      index + 1,
      citation,
      el("span.cite", index + 1),
      el("code", citation.place),
      el("q", citation.quote),
    );
  return citations.length > 0 && section("Sources", citations.map(source));
}
