// The blackboard: every version of every key, and those that the run wrote on shared boards.

import { diff } from "./diff.js";
import { el, empty, facts } from "./dom.js";
import { clock, counted } from "./format.js";
import { here } from "./route.js";

const TAGS = { "": "div.line", "−": "del.line", "+": "ins.line" };

export async function boardView(run, query) {
  const keys = Map.groupBy(await run.part("board"), nameOf);
  if (!keys.size) return empty("This run wrote nothing on its blackboard.");
  const versions = keys.get(query.key) ?? keys.values().next().value;
  const entry = versions.find(({ version }) => String(version) === query.version) ?? versions.at(-1);
  const earlier = versions[versions.indexOf(entry) - 1];
  const link = (changes, isCurrent, ...content) =>
    el("a", { href: here(changes), "aria-current": isCurrent && "true" }, ...content);
  const key = ([name, all]) =>
    link(
      { key: name, version: null },
      all === versions,
      el("code", name),
      el("span.quiet", counted(all.length, "version")),
    );
  const version = (each) =>
    link(
      { key: nameOf(each), version: each.version },
      each === entry,
      `v${each.version}`,
      el("span.quiet", each.author),
    );
  return el(
    "div.board",
    el("nav.choices", { "aria-label": "Keys" }, [...keys].map(key)),
    el("nav.choices", { "aria-label": "Versions" }, versions.toReversed().map(version)),
    el(
      "div",
      el("h2", el("code", entry.key)),
      facts(
        `version ${entry.version}`,
        `by ${entry.author}`,
        clock(entry.at),
        entry.shared !== undefined && `on the shared board ${entry.shared}`,
        earlier && `changes since v${earlier.version} are marked`,
      ),
      el("div.passages", changes(earlier ?? entry, entry)),
    ),
  );
}

/** Appending to a JSON list adds a comma to the line above, which is no change. In text, a comma is one. */
function changes(before, after) {
  const key = before.is_json && after.is_json ? (line) => line.replace(/,$/, "") : (line) => line;
  const line = ([sign, text]) =>
    el(TAGS[sign], { "data-line": sign }, el("span", { dir: !after.is_json && "auto" }, text));
  const lines = diff(before.value.split("\n"), after.value.split("\n"), key);
  return el("div.passage", { style: { "--digits": 1 } }, lines.map(line));
}

/** Runs of earlier versions did not record which shared board they wrote to. */
function nameOf({ key, shared }) {
  return shared === undefined ? key : `${shared || "shared"} › ${key}`;
}
