// The list of runs, or of one batch's.

import { follow, get } from "./api.js";
import { el, empty, facts, paint, released, table } from "./dom.js";
import { count, counted, day, dollars, status } from "./format.js";
import { amend, currentRoute, here, href } from "./route.js";

const STATES = ["running", "waiting", "completed", "blocked", "stopped", "failed", "interrupted"];
const POLL_SECONDS = 2;

export function runsPage({ query: { batch } }, signal, onProblem) {
  const filter = (name) => (event) => amend({ [name]: event.target.value, before: null });
  const search = el("input", {
    type: "search",
    placeholder: "Search tasks, ids and reasons",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput: filter("q"),
  });
  const state = el("select", { "aria-label": "Status", onchange: filter("status") }, options("Any status", STATES));
  const team = el("select", { "aria-label": "Team", onchange: filter("team") });
  const spent = el("div");
  const list = el("div.runs");
  let asked = 0;

  async function load() {
    const { query } = currentRoute();
    const turn = ++asked;
    if (document.activeElement !== search) search.value = query.q ?? "";
    state.value = query.status ?? "";
    const found = await get("runs", query);
    await released();
    if (turn !== asked) return POLL_SECONDS;
    if (team.length !== found.teams.length + 1) team.replaceChildren(...options("Any team", found.teams));
    team.value = query.team ?? "";
    paint(list, results(found, query));
    return POLL_SECONDS;
  }

  const title = batch ? `Batch ${batch}` : "Runs";
  document.title = `${title} · Depone`;
  follow(signal, onProblem, load);
  if (batch) get("batch", { id: batch }).then((usage) => paint(spent, spending(usage)), onProblem);
  return {
    element: el("div.page", el("h1", title), spent, el("div.tools", search, state, team), list),
    update: () => load().catch(onProblem),
  };
}

function options(any, values) {
  return [el("option", { value: "" }, any), ...values.map((value) => el("option", { value }, value))];
}

function spending({ calls, tokens, cost }) {
  return facts(counted(calls, "call"), counted(tokens, "token"), dollars(cost));
}

function results({ runs, has_more, teams }, query) {
  if (!runs.length) {
    return empty(
      teams.length ? "No run fits." : ["No runs yet. Try ", el("code", 'depone ask "QUESTION" --from FOLDER')],
    );
  }
  const rows = runs.map((run) => [
    el("a.task", { href: href(["run", run.id]) }, run.task || "(no task)"),
    status(run.state, run.reason),
    run.team,
    run.tokens ? count(run.tokens) : "",
    dollars(run.cost),
    el("span.quiet", day(run.created)),
    el("code.quiet", run.id),
  ]);
  return el(
    "div",
    table(["Task", "Status", "Team", ">Tokens", ">Cost", "Started", "Run"], rows),
    el(
      "p.pager",
      query.before && el("a", { href: here({ before: null }) }, "Newest"),
      has_more && el("a", { href: here({ before: runs.at(-1).created }) }, "Older"),
    ),
  );
}
