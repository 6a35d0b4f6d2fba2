// The files that questions are answered from, and what has been asked of them before.

import { follow, get } from "./api.js";
import { el, paint, section } from "./dom.js";
import { count, counted, day } from "./format.js";
import { href } from "./route.js";

/** The server looks for new and changed files each time that a page opens. `ready` resolves when it has read them. */
export function folderList(page, signal, onProblem) {
  const [files, earlier, title] = [el("div"), el("div"), el("span", "your files")];
  const { promise: ready, resolve } = Promise.withResolvers();
  let folder = null;

  async function look() {
    if (folder && !folder.is_reading) return 60;
    folder = await get("folder", folder ? {} : { refresh: 1 });
    title.replaceChildren(el("bdi", folder.roots.map(({ name }) => name).join(", ")));
    title.title = folder.roots.map(({ path }) => path).join("\n");
    paint(files, listing(folder));
    if (!folder.is_reading) resolve(folder);
    return 0.3;
  }

  // A question that waits for the files must also start while the user is in another tab.
  follow(signal, onProblem, look, { whileHidden: true });
  get("recent", { page }).then(({ recent }) => paint(earlier, recentList(page, recent)), onProblem);
  return { element: el("div.folder", earlier, files), title, ready, isReading: () => folder?.is_reading ?? true };
}

function listing({ is_reading, progress, problem, readable, problems }) {
  const rows = ({ files, count: all }, row) =>
    el("ul", files.map(row), all > files.length && el("li.quiet", `and ${count(all - files.length)} more`));
  const unreadable = ({ name, problem, is_partial }) =>
    el("li", el("bdi", name), el("span.why", is_partial && "Read in part: ", problem));
  const file = ({ name, pages }) => el("li", el("bdi", name), pages > 0 && el("span.quiet", counted(pages, "page")));
  return el(
    "div",
    problem && el("p.error", problem),
    problems.count > 0 && section(`${counted(problems.count, "file")} could not be read`, rows(problems, unreadable)),
    section(
      readable.count || is_reading ? counted(readable.count, "file") : "There are no files that can be read",
      is_reading && el("p.status", { "data-state": "running" }, progress || "Reading the files…"),
      rows(readable, file),
    ),
  );
}

function recentList(page, recent) {
  const row = ({ id, title, created }) =>
    el("li", el("a", { href: href([page, id]), dir: "auto" }, title), el("span.quiet", day(created)));
  return el("div", recent.length > 0 && section("Earlier", el("ul.recent", recent.map(row))));
}
