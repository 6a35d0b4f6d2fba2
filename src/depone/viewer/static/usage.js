// What each agent spent, and what is left of the budget.

import { el, empty, meter, section, table } from "./dom.js";
import { count, counted, dollars, duration } from "./format.js";

const tokens = (usage) => usage.input_tokens + usage.output_tokens;

export async function usageView(run) {
  const usage = await run.part("usage");
  const agents = Object.entries(usage.by_agent ?? {}).sort(([, a], [, b]) => tokens(b) - tokens(a));
  const optional = [
    [">Cached", "cached_tokens", count],
    [">Reasoning", "reasoning_tokens", count],
    [">Cost", "cost", (cost) => (cost === null ? "unknown" : dollars(cost))],
  ].filter(([, field]) => agents.some(([, spent]) => spent[field]));
  const figures = (spent) => [
    ...[spent.calls, spent.input_tokens, spent.output_tokens].map(count),
    ...optional.map(([, field, write]) => write(spent[field])),
  ];
  const rows = agents.map(([name, spent]) => [
    el("a", { href: run.link("tree", { find: name }) }, name),
    ...figures(spent),
    meter(tokens(spent) / (tokens(usage) || 1)),
  ]);
  const columns = [
    "Agent",
    ">Calls",
    ">Tokens in",
    ">Tokens out",
    ...optional.map(([name]) => name),
    "Share of tokens",
  ];
  const total = ["Total", ...figures(usage), ""].map((figure) => el("b", figure));
  return el(
    "div.usage",
    section("Budget", el("div.gauges", gauges(run, usage))),
    section("By agent", rows.length ? table(columns, [...rows, total]) : empty("No model was called.")),
    usage.estimated_calls &&
      el("p.quiet", `Charged at an estimate, for want of reported usage: ${counted(usage.estimated_calls, "call")}.`),
    usage.overshoot_tokens &&
      el("p.quiet", `Calls used ${counted(usage.overshoot_tokens, "token")} more than they had reserved.`),
  );
}

function gauges(run, usage) {
  const { budget } = run.about;
  const gauge = (title, used, limit, write) =>
    el(
      "div",
      el("p.kind", title),
      el("p", el("b", write(used)), el("span.quiet", ` of ${write(limit)}`)),
      meter(used / limit || 0),
    );
  const unpriced = el("div", el("p.kind", "Cost"), el("p", el("b", "unknown")));
  return [
    gauge("Tokens", tokens(usage), budget.tokens, count),
    usage.cost === null ? unpriced : gauge("Cost", usage.cost, budget.cost, (cost) => dollars(cost) || "$0"),
    gauge("Calls", usage.calls, budget.calls, count),
    gauge(
      "Agents",
      run.spans.filter(({ kind, reason }) => kind === "agent" && reason !== "agent_limit").length,
      budget.agents,
      count,
    ),
    gauge("Time", run.seconds(run.spans[0]), budget.seconds, duration),
  ];
}
