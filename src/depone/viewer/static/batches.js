// Batches, each with how its runs ended.

import { follow, get } from "./api.js";
import { el, empty, paint, table } from "./dom.js";
import { count, day } from "./format.js";
import { amend, currentRoute, href } from "./route.js";

const POLL_SECONDS = 5;

export function batchesPage({ query }, signal, onProblem) {
  const search = el("input", {
    type: "search",
    value: query.q,
    placeholder: "Search batches and teams",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput: () => amend({ q: search.value }),
  });
  const list = el("div.batches");
  let batches = [];

  function update() {
    const wanted = (currentRoute().query.q ?? "").toLowerCase();
    const rows = batches.filter(({ id, teams }) => `${id} ${teams.join(" ")}`.toLowerCase().includes(wanted)).map(row);
    const none = batches.length ? "No batch fits." : "No batches yet. A batch is one team run on every row of a file.";
    paint(list, rows.length ? table(["Batch", "Team", ">Runs", "", "Outcomes", "Changed"], rows) : empty(none));
  }

  document.title = "Batches · Depone";
  follow(signal, onProblem, async () => {
    batches = await get("batches");
    update();
    return POLL_SECONDS;
  });
  return { element: el("div.page", el("h1", "Batches"), el("div.tools", search), list), update };
}

function row({ id, teams, statuses, updated }) {
  const counts = Object.entries(statuses).sort(([, a], [, b]) => b - a);
  const outcome = ([state, runs]) =>
    // A run that is stored as running may have lost its process. The batch's own list tells the two apart.
    state === "running"
      ? el("a.status", { "data-state": state, href: href(["runs"], { batch: id }) }, `${count(runs)} unfinished`)
      : el(
          "a.status",
          { "data-state": state, href: href(["runs"], { batch: id, status: state }) },
          `${count(runs)} ${state}`,
        );
  return [
    el("a.task", { href: href(["runs"], { batch: id }) }, id),
    teams.join(", "),
    count(counts.reduce((sum, [, runs]) => sum + runs, 0)),
    el(
      "span.shares",
      counts.map(([state, runs]) => el("span", { "data-state": state, style: { flex: runs } })),
    ),
    el("span.outcomes", counts.map(outcome)),
    el("span.quiet", day(updated)),
  ];
}
