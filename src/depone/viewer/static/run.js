// One run: its heading, what it waits for, the chosen view, and the panel for a step or a citation.

import { answerView } from "./answer.js";
import { follow, saved } from "./api.js";
import { boardView } from "./board.js";
import { citationPanel } from "./citation.js";
import { diagnosisView } from "./diagnosis.js";
import { el, empty, facts, paint, released } from "./dom.js";
import { counted, day, dollars, duration, status } from "./format.js";
import { messagesView } from "./messages.js";
import { Run } from "./model.js";
import { sidePanel } from "./panel.js";
import { pendingList } from "./pending.js";
import { currentRoute, here, href } from "./route.js";
import { stepPanel } from "./step.js";
import { timelineView } from "./timeline.js";
import { treeTools, treeView } from "./tree.js";
import { usageView } from "./usage.js";

const VIEWS = {
  answer: { title: "Answer", draw: answerView },
  timeline: { title: "Timeline", draw: timelineView },
  tree: { title: "Tree", draw: treeView, tools: treeTools },
  board: { title: "Blackboard", draw: boardView },
  messages: { title: "Messages", draw: messagesView },
  usage: { title: "Usage", draw: usageView },
  diagnosis: { title: "Diagnosis", draw: diagnosisView },
};

export function runPage({ id }, signal, onProblem) {
  const run = new Run(id);
  const [heading, tabs, tools, content] = [el("div"), el("div"), el("div"), el("div")];
  const panel = sidePanel(content);
  const pending = pendingList(run, () => look().catch(onProblem));
  const shown = { view: null, turn: 0, isWatching: false };
  let version = null;

  /** A running run opens on its timeline. That gives way to the answer, unless the reader has chosen something since. */
  function chooseView(asked, { step }) {
    const isOurs = !Object.hasOwn(VIEWS, asked) || (shown.isWatching && asked === "timeline" && !step);
    shown.isWatching = isOurs && run.about.state === "running";
    if (!isOurs) return asked;
    return shown.isWatching ? "timeline" : "answer";
  }

  async function update() {
    if (!run.about) return;
    const turn = ++shown.turn;
    const { query, view: asked } = currentRoute();
    const view = chooseView(asked, query);
    if (view !== asked) history.replaceState(null, "", run.link(view, query));
    const failed = (error) => empty(error.message);
    const drawing = async () => VIEWS[view].draw(run, query, update);
    const [body, detail] = await Promise.all([drawing().catch(failed), panelFor(run, query, update)?.catch(failed)]);
    await released();
    if (turn !== shown.turn || signal.aborted) return;

    document.title = `${run.about.pending.length ? "● " : ""}${run.about.task.slice(0, 60) || id} · Depone`;
    paint(heading, headingOf(run));
    pending.update();
    paint(tabs, tabsOf(run, view));
    if (view !== shown.view) tools.replaceChildren(VIEWS[view].tools?.(query) ?? "");
    paint(content, body);
    panel.show(detail, detail && `${query.step} ${query.cite}`, view !== shown.view);
    shown.view = view;
  }

  async function look() {
    await run.refresh();
    const { seq, state, requests, command, obstacle, is_going_on } = run.about;
    const latest = JSON.stringify([seq, state, requests, command, obstacle, is_going_on]);
    if (latest !== version || run.isLive) await update();
    version = latest;
    return run.isLive ? 0.5 : 2;
  }

  follow(signal, onProblem, look);
  const split = el("div.split", el("div.view", tools, content), panel.element);
  return { element: el("div.page", heading, pending.element, tabs, split), update };
}

function panelFor(run, { cite, step }, update) {
  const [cited, number] = cite?.split(".").map(Number) ?? [];
  if (cite) return citationPanel(run, cited, number, update);
  return step ? stepPanel(run, Number(step)) : null;
}

function headingOf(run) {
  const { about } = run;
  const root = run.spans[0];
  const agents = run.spans.filter((span) => span.kind === "agent").length;
  const listed = (name) => {
    const text = `${name} ${about[name]}`;
    return about[name] && (saved ? text : el("a", { href: href(["runs"], { [name]: about[name] }) }, text));
  };
  return el(
    "header.heading",
    el("h1", { title: about.task.slice(0, 1000) }, about.task.slice(0, 1000) || about.team),
    facts(
      el("span", { role: "status" }, status(about.state, about.reason)),
      about.team,
      about.models.join(", "),
      counted(agents, "agent"),
      root.tokens && counted(root.tokens, "token"),
      dollars(root.cost),
      duration(run.seconds(root)),
      day(about.created),
      listed("batch"),
      about.row && el("bdi", about.row),
      listed("conversation"),
      ...Object.entries(about.tags).map((tag) => el("code", tag.join("="))),
      el("code", about.id),
    ),
  );
}

function tabsOf(run, view) {
  const tab = ([name, { title }], index) =>
    el("a", { href: run.link(name), "aria-current": name === view && "page", "aria-keyshortcuts": index + 1 }, title);
  return el("nav.tabs", { "aria-label": "Views" }, Object.entries(VIEWS).map(tab));
}
