// One question or draft: its progress while the team works, and then its answer and the ways to save it.

import { answerOf } from "./answer.js";
import { get, post } from "./api.js";
import { el, facts } from "./dom.js";
import { dollars, duration, titled } from "./format.js";

const STEPS_SHOWN = 5;
const FORMATS = { docx: "Word", html: "HTML", md: "Markdown" };
const AGENTS = {
  researcher: "Researching",
  analyst: "Researching",
  lead: "Planning the research",
  reader: "Reading every file",
  checker: "Checking the claims",
  writer: "Writing the answer",
  critic: "Reviewing the answer",
};
const TOOLS = { search: "Searching for", grep: "Looking for", read_file: "Reading", calculator: "Calculating" };
const CHORES = {
  map_files: "Listing the files",
  first_search: "Searching for the question's words",
  measure_files: "Measuring the files",
  measure_coverage: "Counting what was read",
  index_sources: "Indexing the files",
  find_passages: "Looking for passages on the claims",
};

/** `actions.again` asks the same question once more, where that is possible. */
export async function turnView(run, title, notice, actions) {
  const { state, models } = run.about;
  const isRunning = state === "running";
  const { result } = isRunning ? {} : await run.part("steps/0");
  const hasAnswer = result?.blocks.length > 0;
  const button = (name, onclick) => el("button", { "data-key": `${run.id} ${name}`, onclick }, name);
  const saver = ([format, name]) =>
    button(name, ({ target }) => save(run, title, format, target).catch(actions.onProblem));
  const stop = () => post("stop", { run: run.id }).catch(actions.onProblem);
  return el(
    "div.turn",
    el("h1", { tabindex: -1, dir: "auto", "data-key": `${run.id} title` }, title),
    facts(
      models.join(", "),
      !isRunning && duration(run.seconds(run.spans[0])),
      !isRunning && dollars(run.spans[0].cost),
      el("a", { href: run.link("tree") }, "Every step"),
    ),
    isRunning ? [progress(run, notice), button("Stop", stop)] : answerOf(run, result, `${run.id}.0`),
    el(
      "div.actions",
      hasAnswer && el("div", { role: "group", "aria-label": "Save as" }, "Save as", Object.entries(FORMATS).map(saver)),
      !isRunning && !hasAnswer && actions.again && button("Ask again", () => actions.again(title)),
    ),
  );
}

function progress(run, notice) {
  const steps = run.spans.filter(({ kind }) => kind === "agent" || kind === "tool");
  const line = (span) => el("li", { "data-state": run.stateOf(span) }, describe(span));
  const agent = steps.findLast((span) => span.kind === "agent" && run.stateOf(span) === "running");
  const tools = steps.filter(({ kind }) => kind === "tool").slice(-STEPS_SHOWN);
  return el(
    "div.progress",
    el("p.status", { "data-state": "running" }, agent ? describe(agent) : "Working"),
    el("ul", tools.map(line), notice && el("li", notice)),
  );
}

function describe({ kind, name, hint }) {
  if (kind === "agent") return Object.hasOwn(AGENTS, name) ? AGENTS[name] : `The ${name} is at work`;
  if (Object.hasOwn(CHORES, name)) return CHORES[name];
  if (!Object.hasOwn(TOOLS, name) || !hint) return titled(name);
  return [TOOLS[name], " ", el("q", el("bdi", hint.split(" · ")[0]))];
}

async function save(run, title, format, button) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  try {
    const { content } = await get("answer", { run: run.id, format });
    const url = URL.createObjectURL(new Blob([Uint8Array.from(atob(content), (char) => char.charCodeAt(0))]));
    const words = title.match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["answer"];
    el("a", { href: url, download: `${words.slice(0, 8).join("-").slice(0, 60)}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  } finally {
    button.ariaDisabled = null;
  }
}
