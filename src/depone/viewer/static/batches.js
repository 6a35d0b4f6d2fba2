// Batches, each with how its rows ended.

import { follow, get } from "./api.js";
import { el, empty, paint, released, table } from "./dom.js";
import { count, day, words } from "./format.js";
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
    paint(list, rows.length ? table(["Batch", "Team", ">Rows", "", "Outcomes", "Changed"], rows) : empty(none));
  }

  document.title = "Batches · Depone";
  follow(signal, onProblem, async () => {
    batches = await get("batches");
    await released();
    update();
    return POLL_SECONDS;
  });
  return { element: el("div.page", el("h1", "Batches"), el("div.tools", search), list), update };
}

function row(batch) {
  const share = ([state, rows]) => el("span", { "data-state": state, style: { flex: rows } });
  return [
    el("a.task", { href: href(["runs"], { batch: batch.id }) }, batch.id),
    batch.teams.join(", "),
    count(rowCount(batch)),
    el("span.shares", byCount(batch).map(share)),
    outcomes(batch),
    el("span.quiet", day(batch.updated)),
  ];
}

export function rowCount(batch) {
  return byCount(batch).reduce((sum, [, rows]) => sum + rows, 0);
}

/** A run that is stored as running may have lost its process. The batch's own list tells the two apart. */
export function outcomes(batch) {
  function outcome([state, rows]) {
    const [status, name] = state === "running" ? [null, "unfinished"] : [state, words(state)];
    const link = { "data-state": state, href: href(["runs"], { batch: batch.id, status }) };
    return el("a.status", link, `${count(rows)} ${name}`);
  }
  return el("span.outcomes", byCount(batch).map(outcome));
}

function byCount({ statuses }) {
  return Object.entries(statuses).sort(([, a], [, b]) => b - a);
}
