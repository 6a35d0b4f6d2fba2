// The marks on a draft that was checked: a verdict for each sentence, and a note under each that did not pass.

import { el } from "./dom.js";
import { count, words } from "./format.js";

export function judged({ name, label, symbol }, text) {
  const sign = el("b.sign", { role: "img", title: label, "aria-label": label }, symbol);
  return el("span.judged", { "data-verdict": name }, el("span", text), "\u00a0", sign);
}

export function tally(counts) {
  const one = ({ name, symbol, count: number }) =>
    el("span", { "data-verdict": name }, el("b.sign", symbol), ` ${count(number)} ${words(name)}`);
  return el("p.tally", counts.map(one));
}

/** `source` draws the source that has a number. */
export function objections(block, source) {
  const note = ({ verdict: { name, label, text, remarks }, cites }) =>
    el(
      "div.objection",
      { "data-verdict": name, role: "note" },
      el("p", { dir: "auto" }, el("b.sign", `${label}: `), text),
      remarks.map((remark) => el("p.quiet", { dir: "auto" }, remark)),
      cites.map(source),
    );
  // Whatever is unfinished has one cause, which is given above the draft.
  const own = block.sentences.filter(({ verdict }) => verdict?.needs_attention && verdict.name !== "unfinished");
  return [own.map(note), block.children.map((child) => objections(child, source))];
}
