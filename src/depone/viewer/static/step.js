// One step in full: exactly what it was given, and what it returned.

import { asJson, output } from "./answer.js";
import { passage } from "./citation.js";
import { el, empty, facts, fold, section } from "./dom.js";
import { count, counted, dollars, duration, nameOf, status, titled } from "./format.js";
import { here } from "./route.js";

const KINDS = { model: "Model call", tool: "Tool call" };
const FOLDED_FROM = 1500;
const GUIDED = "In guided mode, code writes a short prompt for this call. The journal keeps only its hash.";
const SUMMARY =
  "The older messages, to be summarised so that the rest fit the context window. This prompt is not recorded.";
const images = new Map();

export async function stepPanel(run, number) {
  const span = run.spans[number];
  if (!span) return empty("This run has no such step.");
  const step = await run.part(`steps/${number}`);
  const draw = { agent, model: modelCall, tool: toolCall }[span.kind] ?? other;
  const trail = run
    .above(span)
    .map((parent) => [el("a", { href: here({ step: parent.number }) }, nameOf(parent)), " / "]);
  const isWrong = span.reason && span.status !== "waiting";
  return el(
    "div",
    el("p.kind", trail, KINDS[span.kind] ?? titled(span.kind)),
    el("h2", nameOf(span)),
    facts(
      status(run.stateOf(span), span.reason),
      span.kind === "model" && span.hint,
      span.kind !== "model" && span.calls && counted(span.calls, "call"),
      span.tokens && counted(span.tokens, "token"),
      dollars(span.cost),
      duration(run.seconds(span)),
    ),
    step.detail &&
      !["tool", "model"].includes(span.kind) &&
      el(isWrong ? "p.ending" : "p", { "data-state": span.status }, step.detail),
    await draw(run, span, step),
  );
}

/** The image is fetched after the panel is drawn. A PDF is only named, since a browser would run its scripts. */
function attachment(run, { attachment: id, name, media_type, size }) {
  const caption = el("figcaption", el("code", name), ` · ${counted(size, "byte")}`);
  if (!media_type.startsWith("image/")) return el("figure.attachment", caption);
  const image = el("img", { alt: name });
  const key = `${run.about.id} ${id}`;
  const show = ({ url }) => url && image.setAttribute("src", url);
  if (images.has(key)) show(images.get(key));
  else run.part(`images/${id}`).then((found) => (images.set(key, found), show(found)));
  return el("figure.attachment", image, caption);
}

function returned(span, { result }) {
  return result?.blocks.length > 0 && section("Returned", output(result, span.number), asJson(result));
}

async function agent(run, span, step) {
  if (!step.definition) return returned(span, step);
  const conversation = section(
    "Conversation",
    step.messages.map((each, index) => message(run, each, index)),
  );
  return [returned(span, step), await setUp(run, step), conversation];
}

/** `call` is one model call, which may have gone to a fallback model or been offered one more tool. */
async function setUp(run, { definition }, call = {}) {
  const { system, schema, ...defined } = await run.part(`definitions/${definition}`);
  const model = call.reply?.model ?? defined.model;
  const isAdded = call.added_tool && !defined.tools.some(({ name }) => name === call.added_tool.name);
  const tools = isAdded ? [...defined.tools, call.added_tool] : defined.tools;
  const tool = ({ name, description, parameters }) => [
    el("p", el("code", name), " ", description),
    el("pre", parameters),
  ];
  return section(
    ["Set-up, on ", el("code", model)],
    fold("system", ["System prompt", el("span.hint", system.slice(0, 200))], el("pre", system)),
    tools.length > 0 &&
      fold("tools", ["Tools", el("span.hint", tools.map(({ name }) => name).join(", "))], tools.map(tool)),
    schema && fold("schema", "Output schema", el("pre", schema)),
  );
}

async function modelCall(run, span, step) {
  const owner = await run.part(`steps/${step.agent}`);
  const messages = owner.messages ?? [];
  const end = messages.findIndex((each) => each.step === span.number);
  const earlier = end < 0 ? messages : messages.slice(0, end);
  const compacted = earlier.findLast(({ view }) => view);
  const sent = [...(compacted?.view ?? []), ...earlier.slice(earlier.indexOf(compacted) + 1)];
  const usage = step.usage ?? {};
  return [
    step.errors &&
      section(
        "Failed attempts",
        step.errors.map((error) => el("pre.error", error)),
      ),
    step.reply &&
      section(
        "Reply",
        message(run, step.reply, "reply"),
        facts(
          usage.input_tokens && `${count(usage.input_tokens)} in`,
          usage.cached_tokens && `${count(usage.cached_tokens)} cached`,
          usage.output_tokens && `${count(usage.output_tokens)} out`,
          usage.reasoning_tokens && `${count(usage.reasoning_tokens)} reasoning`,
          step.stop && `stop: ${step.stop}`,
        ),
      ),
    step.note && section("The controller answered", el("pre", step.note)),
    step.is_aside
      ? section("Given", el("p.quiet", span.name.startsWith("summary") ? SUMMARY : GUIDED))
      : [
          owner.definition && (await setUp(run, owner, step)),
          section(
            "Given",
            compacted &&
              el("p.quiet.small", "The earlier messages had been compacted. This is what the model was sent."),
            sent.map((each, index) => message(run, each, index)),
          ),
        ],
  ];
}

/** A compaction replaces all that came before it, in what the model is sent. */
function compaction(run, view, key) {
  const title = ["Compacted to fit the context window", el("span.hint", `${counted(view.length, "message")} kept`)];
  const kept = view.map((each, index) => message(run, each, `${key}-${index}`));
  return el("div.message", fold(`message-${key}`, title, kept));
}

function message(
  run,
  { role, content = "", calls = [], attachments = [], view, model, step, is_error, is_history },
  key,
) {
  if (view) return compaction(run, view, key);
  const span = run.spans[step];
  const text = el(is_error ? "pre.error" : "pre", content);
  const isFolded = role === "tool" && content.length > FOLDED_FROM;
  return el(
    "div.message",
    { "data-role": role },
    el(
      "p.kind",
      role,
      is_history && ", before this task",
      model && ` · ${model}`,
      span && [" · ", el("a", { href: here({ step }) }, nameOf(span))],
    ),
    isFolded
      ? fold(`message-${key}`, [counted(content.length, "character"), el("span.hint", content.slice(0, 200))], text)
      : content && text,
    attachments.map((each) => attachment(run, each)),
    calls.map((call) => el("pre", el("b", call.name), " ", call.arguments)),
  );
}

function toolCall(run, span, step) {
  const source = (item) => [
    el("p.kind", el("code", [item.source, item.page && `page ${item.page}`, item.sheet].filter(Boolean).join(", "))),
    el("div.passages", passage(item)),
  ];
  const result = el(span.status === "failed" ? "pre.error" : "pre", step.value);
  const hasEvidence = step.evidence?.length > 0;
  return [
    step.edited && section("Arguments, as the approver changed them", el("pre", step.edited)),
    section(step.edited ? "Arguments, as first proposed" : "Arguments", el("pre", step.arguments)),
    step.value !== undefined &&
      section("Result", hasEvidence ? fold("result", "As the agent read it", result) : result),
    step.attachments?.map((each) => attachment(run, each)),
    step.hidden_error && section("Hidden from the model", el("pre.error", step.hidden_error)),
    hasEvidence && section(`Evidence, ${counted(step.evidence.length, "passage")}`, step.evidence.map(source)),
  ];
}

function other(run, span, step) {
  const task = span.number === 0 ? run.about.task : step.task;
  return [
    task &&
      section(
        "Task",
        el("pre", task),
        step.attachments?.map((each) => attachment(run, each)),
      ),
    returned(span, step),
    step.records?.map(({ kind, body }) => section(["Record: ", el("code", kind)], el("pre", body))),
  ];
}
