// The frame around every page, and the choice of page.

import { saved, takeToken } from "./api.js";
import { askPage } from "./ask.js";
import { batchesPage } from "./batches.js";
import { el } from "./dom.js";
import { titled } from "./format.js";
import { currentRoute, href } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

/** A viewer that was started with folders can ask questions of them. */
const asks = Boolean(document.querySelector("meta[name=depone-asks]"));
const PAGES = { ...(asks && { ask: askPage, verify: askPage }), runs: runsPage, batches: batchesPage, run: runPage };
const THEME = "depone-theme";

const problem = el("p.problem", { role: "alert", hidden: true });
const main = el("main");
const listed = Object.keys(PAGES).filter((name) => name !== "run");
const links = Object.fromEntries(listed.map((name) => [name, el("a", { href: href([name]) }, titled(name))]));
let open = null;

function onProblem(error) {
  problem.hidden = !error;
  if (error && problem.textContent !== error.message) problem.textContent = error.message;
}

function navigate() {
  takeToken();
  let route = currentRoute();
  if (saved ? route.page !== "run" : !Object.hasOwn(PAGES, route.page) || (route.page === "run" && !route.id)) {
    history.replaceState(null, "", saved ? href(["run", saved.overview.id]) : href([listed[0]]));
    route = currentRoute();
  }
  const key = route.page === "run" ? `run ${route.id}` : `${route.page} ${route.query.batch}`;
  if (open?.key === key) return open.page.update();
  open?.leaving.abort();
  onProblem(null);
  const leaving = new AbortController();
  const page = PAGES[route.page](route, leaving.signal, (error) => leaving.signal.aborted || onProblem(error));
  open = { key, leaving, page };
  for (const [name, link] of Object.entries(links)) link.ariaCurrent = name === route.page ? "page" : null;
  main.replaceChildren(page.element);
  scrollTo(0, 0);
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing what the system has goes back to following the system.
  if (chosen === system) delete root.dataset.theme;
  else root.dataset.theme = chosen;
  if (!saved) localStorage.setItem(THEME, root.dataset.theme ?? "");
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
}

if (!saved && localStorage.getItem(THEME)) document.documentElement.dataset.theme = localStorage.getItem(THEME);
document.body.append(
  el(
    "header.bar",
    el("span.brand", "Depone"),
    saved ? el("span.quiet", "A saved run, read-only") : el("nav", { "aria-label": "Pages" }, Object.values(links)),
    el("button.plain", { onclick: switchTheme, "aria-label": "Switch between light and dark" }, el("span.theme")),
  ),
  problem,
  main,
);
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
navigate();
