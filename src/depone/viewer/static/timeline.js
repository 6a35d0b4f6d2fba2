// Agents side by side in time. A large family of workers shares a few thin lanes.

import { el, empty } from "./dom.js";
import { count, counted, duration, nameOf } from "./format.js";

const PACKED_FROM = 16;
const MAX_ROWS = 60;
const MAX_LANES = 64;

export function timelineView(run, query) {
  const total = Math.max(run.elapsed(run.now), 0.001);
  const percent = (seconds) => `${((100 * seconds) / total).toFixed(3)}%`;
  const extent = (span) => {
    const [start, end] = [run.elapsed(span.started), run.elapsed(run.endOf(span))];
    return { left: percent(start), width: percent(Math.max(0, end - start)) };
  };

  const opens = (span) => ({
    href: run.link("timeline", { step: span.number }),
    "data-state": run.stateOf(span),
    "aria-current": String(span.number) === query.step && "true",
  });
  const bar = (span) =>
    el("a.span", {
      ...opens(span),
      tabindex: -1,
      title: `${nameOf(span)}, ${run.stateOf(span)}, ${duration(run.seconds(span))}`,
      "data-kind": span.kind,
      style: extent(span),
    });

  function single(span, depth) {
    const label = { ...opens(span), "data-key": `step-${span.number}` };
    return el(
      "div.lane",
      { style: { "--depth": depth } },
      el("a.label", label, nameOf(span)),
      el("div.track", bar(span), span.kind === "agent" && stepsOf(run, span).map(bar)),
      el("span.number", duration(run.seconds(span))),
    );
  }

  function packed(name, spans, depth) {
    const tracks = lanes(run, spans).map((lane) => el("div.thin", lane.map(bar)));
    const label = el(
      "a.label",
      { href: run.link("tree", { find: name }) },
      name || "agents",
      el("span.quiet", ` ×${count(spans.length)}`),
    );
    const tally = ([state, { length }]) => el("div.status", { "data-state": state }, `${count(length)} ${state}`);
    const tallies = el("div.tallies", [...Map.groupBy(spans, (span) => run.stateOf(span))].map(tally));
    return el("div.lane.packed", { style: { "--depth": depth } }, el("div", label, tallies), el("div.track", tracks));
  }

  function rows(parent, depth) {
    const members = membersOf(run, parent);
    let families = Map.groupBy(members, ({ name }) => name.replace(/[-_. #]*\d+$/, "") || name);
    if (families.size > MAX_ROWS) families = new Map([["", members]]);
    const groups = [...families].flatMap(([name, spans]) =>
      spans.length < PACKED_FROM ? spans.map((span) => [name, [span]]) : [[name, spans]],
    );
    groups.sort(([, [a]], [, [b]]) => a.number - b.number);
    return groups.map(([name, spans]) =>
      spans.length > 1 ? packed(name, spans, depth) : [single(spans[0], depth), rows(spans[0], depth + 1)],
    );
  }

  const body = rows(run.spans[0], 0);
  if (!body.length) return empty("No agent has started.");
  const tick = (at) => el("span.tick", { style: { left: percent(at) } }, at ? duration(at) : "0");
  const ticks = ticksTo(total).map(tick);
  const pauses = run.about.pauses.map(([from]) => el("span.pause", { style: { left: percent(run.elapsed(from)) } }));
  const paused = run.about.pauses.reduce((sum, [from, to]) => sum + to - from, 0);
  const key = (kind, text) => el("span", el("span.span", { "data-kind": kind }), text);
  return el(
    "div",
    el("div.timeline", el("div.lane.axis", el("span"), el("div.track", ticks, pauses)), body),
    el(
      "p.legend",
      [key("model", "model call"), key("tool", "tool call"), key("question", "waiting for a person")],
      pauses.length > 0 &&
        el("span", `Dashed lines mark ${counted(pauses.length, "pause")} of ${duration(paused)} in all, left out.`),
    ),
  );
}

/** The agents and teams under a span, through any scopes and delegating tools, and the tools that team code called. */
function membersOf(run, parent) {
  return run.children(parent).flatMap((span) => {
    const isOwnCall = ["tool", "question"].includes(span.kind) && !["agent", "tool"].includes(parent.kind);
    return isOwnCall || span.kind === "agent" || span.kind === "team" ? [span] : membersOf(run, span);
  });
}

/** The calls that these agents made, each in the first lane that is free. Agents themselves overlap while they queue. */
function lanes(run, members) {
  const spans = members.flatMap((member) => (member.kind === "agent" ? stepsOf(run, member) : [member]));
  const filled = [];
  for (const span of spans.sort((a, b) => a.started - b.started)) {
    const freeAt = (lane) => run.endOf(lane.at(-1));
    const free = filled.find((lane) => freeAt(lane) <= span.started);
    if (free) free.push(span);
    else if (filled.length < MAX_LANES) filled.push([span]);
    else filled.reduce((best, lane) => (freeAt(lane) < freeAt(best) ? lane : best)).push(span);
  }
  return filled;
}

function stepsOf(run, agent) {
  const steps = run.children(agent).flatMap((step) => [step, ...run.children(step)]);
  return steps.filter(({ kind }) => ["model", "tool", "question"].includes(kind));
}

function ticksTo(total) {
  const unit = total > 300 ? 60 : 1;
  const magnitude = unit * 10 ** Math.floor(Math.log10(total / unit / 5));
  const step = Math.max(0.001, magnitude * [1, 2, 5, 10].find((factor) => total / (magnitude * factor) <= 6));
  return Array.from({ length: Math.ceil((total * 0.94) / step) }, (_, index) => index * step);
}
