// The list of runs, or of one batch's rows.

import { follow, get } from "./api.js";
import { outcomes, rowCount } from "./batches.js";
import { el, empty, facts, paint, released, startOver, table } from "./dom.js";
import { count, counted, day, dollars, status, words } from "./format.js";
import { amend, currentRoute, here, href } from "./route.js";

const STATES = ["running", "waiting", "completed", "blocked", "stopped", "failed", "interrupted"];
const POLL_SECONDS = 2;
const FIRST_PAGE = { before: null, after: null };

export function runsPage({ query: { batch } }, signal, onProblem) {
  const filter = (name) => (event) => amend({ [name]: event.target.value, ...FIRST_PAGE });
  const search = el("input", {
    type: "search",
    placeholder: "Search tasks, ids and errors",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput: filter("q"),
  });
  const states = options("Any status", batch ? [...STATES, "not_run"] : STATES, words);
  const state = el("select", { "aria-label": "Status", onchange: filter("status") }, states);
  const team = el("select", { "aria-label": "Team", onchange: filter("team") });
  const summary = el("div");
  const list = el("div.runs");
  const shown = { turn: 0, page: null };

  async function load() {
    const { query } = currentRoute();
    const turn = ++shown.turn;
    if (document.activeElement !== search) search.value = query.q ?? "";
    state.value = query.status ?? "";
    const found = await get(batch ? "rows" : "runs", query);
    await released();
    if (turn !== shown.turn) return POLL_SECONDS;
    if (!batch && team.length !== found.teams.length + 1) team.replaceChildren(...options("Any team", found.teams));
    team.value = query.team ?? "";
    paint(list, batch ? rowsOf(found, query) : runsOf(found, query));
    const page = query.before ?? query.after ?? "";
    if (page !== (shown.page ?? page) && !document.activeElement.matches("input, select")) startOver(list);
    shown.page = page;
    return POLL_SECONDS;
  }

  /** Adding up a large batch takes a while, so the pause grows with that time. */
  async function loadTotals() {
    const began = performance.now();
    const totals = await get("batch", { id: batch });
    const pause = Math.max(POLL_SECONDS, (performance.now() - began) / 200);
    await released();
    paint(summary, totalsOf(totals));
    return pause;
  }

  const title = batch ? `Batch ${batch}` : "Runs";
  document.title = `${title} · Depone`;
  follow(signal, onProblem, load);
  if (batch) follow(signal, (error) => error && onProblem(error), loadTotals);
  return {
    element: el("div.page", el("h1", title), summary, el("div.tools", search, state, !batch && team), list),
    update: () => load().catch(onProblem),
  };
}

function options(any, values, write = String) {
  return [el("option", { value: "" }, any), ...values.map((value) => el("option", { value }, write(value)))];
}

function totalsOf(batch) {
  const { teams, calls = 0, tokens = 0, cost } = batch;
  const spent = [counted(calls, "call"), counted(tokens, "token"), dollars(cost)];
  return el("div", facts(counted(rowCount(batch), "row"), teams.join(", "), ...spent), outcomes(batch));
}

function runsOf({ runs, has_more, teams, store }, query) {
  if (!teams.length) {
    return empty(["No runs yet in ", el("code", store), ". If you expected some, check that this is the right store."]);
  }
  const rows = runs.map((run) => [
    about(run, run.task || "(no task)", run.label),
    status(run.state, run.reason),
    el("span.clipped", run.team),
    ...spending(run),
    el("span.quiet", day(run.created)),
    el("code.quiet.clipped", run.id),
  ]);
  const all = el("a", { href: here({ conversation: null, ...FIRST_PAGE }) }, "Show all runs");
  return el(
    "div",
    query.conversation && el("p.advice", "The turns of conversation ", el("code", query.conversation), ". ", all),
    runs.length ? table(["Task", "Status", "Team", ">Tokens", ">Cost", "Started", "Run"], rows) : empty("No run fits."),
    pager(query.before && "Newest", has_more && ["Older", { before: runs.at(-1).created }]),
  );
}

function rowsOf({ runs, has_more }, query) {
  if (!runs.length) return empty("No row fits.");
  const rows = runs.map((row) => [
    about(row, [el("span.position", row.position), el("bdi", row.label || row.task || "(empty)")]),
    status(row.state, row.reason),
    ...spending(row),
    row.id && el("code.quiet.clipped", row.id),
  ]);
  return el(
    "div",
    table(["Row", "Status", ">Tokens", ">Cost", "Run"], rows),
    pager(query.after && "First", has_more && ["Next", { after: runs.at(-1).position }]),
  );
}

/** A row that is malformed or has not started has no run to link to. */
function about({ id, state, detail }, title, label) {
  const note = (text) => text && el("span.under", { dir: "auto" }, text);
  const name = el(id ? "a.task" : "span.task", { href: id && href(["run", id]), dir: "auto" }, title);
  return [name, note(label), state !== "waiting" && note(detail)];
}

function spending({ tokens, cost }) {
  return [tokens ? count(tokens) : "", dollars(cost)];
}

function pager(first, next) {
  return el(
    "p.pager",
    first && el("a", { href: here(FIRST_PAGE) }, first),
    next && el("a", { href: here(next[1]) }, next[0]),
  );
}
