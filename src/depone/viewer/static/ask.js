// Asking questions of the viewer's folders, and checking a draft against them: #/ask/RUN?cite=RUN.0.1, #/verify/RUN

import { follow, get } from "./api.js";
import { citationPanel } from "./citation.js";
import { draftBox, questionBox } from "./composer.js";
import { el, empty, paint, released } from "./dom.js";
import { folderList } from "./folder.js";
import { Run } from "./model.js";
import { sidePanel } from "./panel.js";
import { currentRoute, href } from "./route.js";
import { turnView } from "./turn.js";

const INTRODUCTIONS = {
  ask: ["Ask about ", "The answer comes from these files alone, and each citation opens its source."],
  verify: ["Check a draft against ", "Each statement is marked as supported, contradicted or not found."],
};

export function askPage({ page }, signal, onProblem) {
  const folder = folderList(page, signal, onProblem);
  const [lead, explanation] = INTRODUCTIONS[page];
  const introduction = el("header.introduction", el("h1", lead, folder.title), el("p.quiet", explanation));
  const [turns, failure] = [el("div"), el("p.error", { role: "alert" })];
  const announcer = el("p.unseen", { role: "status" });
  const panel = sidePanel(turns);
  const follows = () => thread.runs.at(-1)?.id;
  const box = page === "ask" ? questionBox(folder, follows, onStarted) : draftBox(folder, onStarted, signal);
  /** The runs of the open conversation, oldest first. `id` is the one that the address names. */
  let thread = { id: undefined, runs: [], title: "", notice: "" };
  let [latestDraw, awaited] = [0, null];
  const titleOf = (run) => (page === "ask" ? run.about.task : thread.title);

  async function onStarted(id) {
    if (signal.aborted) return;
    awaited = id;
    location.assign(href([page, id]));
    await look().catch(onProblem);
    turns.querySelector(".turn:last-child")?.scrollIntoView({ block: "nearest" });
  }

  async function look() {
    const { id } = currentRoute();
    if (signal.aborted || (id === thread.id && !thread.runs.some((run) => run.isLive))) return 0.4;
    const { runs: ids, title, notice } = id ? await get("thread", { run: id }) : { runs: [] };
    const runs = ids.map((each) => thread.runs.find((run) => run.id === each) ?? new Run(each));
    await Promise.all(runs.filter((run) => !run.about || run.isLive).map((run) => run.refresh()));
    if (id !== currentRoute().id) return 0;
    thread = { id, runs, title, notice };
    await draw();
    return 0.4;
  }

  async function draw() {
    const [mine, { runs, notice }, last] = [++latestDraw, thread, thread.runs.at(-1)];
    const actions = (run) => ({
      again: run === last && box.ask,
      onProblem: (error) => (failure.textContent = error.message),
    });
    const { cite } = currentRoute().query;
    const views = await Promise.all(runs.map((run) => turnView(run, titleOf(run), notice, actions(run))));
    const detail = await panelFor(runs, cite, draw)?.catch((error) => empty(error.message));
    await released();
    if (mine !== latestDraw || signal.aborted) return;

    document.title = `${last ? titleOf(last).slice(0, 60) : page === "ask" ? "Ask" : "Verify"} · Depone`;
    const hadFocus = turns.contains(document.activeElement);
    failure.textContent = "";
    introduction.hidden = folder.element.hidden = Boolean(last);
    box.element.hidden = page === "verify" && Boolean(last);
    box.update(Boolean(last?.isLive));
    paint(turns, el("div", views));
    panel.show(detail, detail && cite, false);
    if (!last) return document.activeElement === document.body && box.text.focus();
    if (last.isLive) awaited = last.id;
    else if (awaited === last.id) showAnswer(last, hadFocus);
  }

  /** Bring a new answer into view, unless the reader is busy with a citation or the next question. */
  function showAnswer(run, hadFocus) {
    awaited = null;
    announcer.textContent = `Ended: ${titleOf(run).slice(0, 60)}`;
    if (!panel.element.hidden || (page === "ask" && box.text.value && !hadFocus)) return;
    const heading = turns.querySelector(".turn:last-child h1");
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
  }

  function update() {
    (currentRoute().id === thread.id ? draw() : look()).catch(onProblem);
  }

  box.update(false);
  follow(signal, onProblem, look);
  if (!currentRoute().id) update();
  const view = el("div.view", introduction, turns, failure, box.element, folder.element, announcer);
  return { element: el("div.page.asking", el("div.split", view, panel.element)), update };
}

function panelFor(runs, cite, update) {
  const [, id, step, number] = cite?.match(/^(.+)\.(\d+)\.(\d+)$/) ?? [];
  const run = runs.find((each) => each.id === id);
  return run && citationPanel(run, Number(step), Number(number), update);
}
