// The blackboard: every version of every key.

import { el, empty, facts } from "./dom.js";
import { clock, counted } from "./format.js";
import { here } from "./route.js";

export async function boardView(run, query) {
  const keys = Map.groupBy(await run.part("board"), ({ key }) => key);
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
    link({ key: each.key, version: each.version }, each === entry, `v${each.version}`, el("span.quiet", each.author));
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
        earlier && `changes since v${earlier.version} are marked`,
      ),
      el("div.passages", changes(earlier?.value ?? entry.value, entry.value)),
    ),
  );
}

/** All the lines between the first that differs and the last, shown as removed and added. */
function changes(before, after) {
  const [old, now] = [before.split("\n"), after.split("\n")];
  const same = (a, b) => a.replace(/,$/, "") === b.replace(/,$/, ""); // appending to a JSON list adds a comma above
  const most = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < most && same(old[head], now[head])) head++;
  while (head + tail < most && same(old.at(-1 - tail), now.at(-1 - tail))) tail++;
  const lines = (tag, sign, texts) => texts.map((text) => el(`${tag}.line`, { "data-line": sign }, el("span", text)));
  return el(
    "div.passage",
    { style: { "--digits": 1 } },
    lines("div", "", now.slice(0, head)),
    lines("del", "−", old.slice(head, old.length - tail)),
    lines("ins", "+", now.slice(head, now.length - tail)),
    lines("div", "", now.slice(now.length - tail)),
  );
}
