// What each agent spent, and what is left of the budget.

import { el, empty, meter, section, table } from "./dom.js";
import { count, counted, dollars, duration, status } from "./format.js";
import { here } from "./route.js";

const LIMITS = new Set(["token_budget", "cost_budget", "call_budget", "step_budget", "agent_limit", "deadline"]);
const MAX_BUDGETS = 10;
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
    section("The run's budget", gauges(run, run.spans[0], run.about.budget, usage.cost)),
    await ownBudgets(run),
    section("By agent", rows.length ? table(columns, [...rows, total]) : empty("No model was called.")),
    usage.estimated_calls &&
      el("p.quiet", `Charged at an estimate, for want of reported usage: ${counted(usage.estimated_calls, "call")}.`),
    usage.overshoot_tokens &&
      el("p.quiet", `Calls used ${counted(usage.overshoot_tokens, "token")} more than they had reserved.`),
  );
}

/** A gauge for each limit in the budget of a span, which may be the run itself. */
function gauges(run, span, budget, cost = span.cost ?? 0) {
  const gauge = (title, used, limit, write) =>
    limit !== undefined &&
    el(
      "div",
      el("p.kind", title),
      el("p", el("b", write(used)), el("span.quiet", ` of ${write(limit)}`)),
      meter(used / limit || 0),
    );
  const unpriced = el("div", el("p.kind", "Cost"), el("p", el("b", "unknown")));
  return el(
    "div.gauges",
    gauge("Tokens", span.tokens ?? 0, budget.tokens, count),
    cost === null ? unpriced : gauge("Cost", cost, budget.cost, (amount) => dollars(amount) || "$0"),
    gauge("Calls", span.calls ?? 0, budget.calls, count),
    gauge("Agents", agentsUnder(run, span), budget.agents, count),
    gauge("Time", run.seconds(span), budget.seconds, duration),
  );
}

function agentsUnder(run, span) {
  const hasStarted = ({ kind, reason }) => kind === "agent" && reason !== "agent_limit";
  return run.children(span).reduce((sum, child) => sum + hasStarted(child) + agentsUnder(run, child), 0);
}

/** The agents, teams and scopes that have a budget of their own or that a limit stopped, with the stopped ones first. */
async function ownBudgets(run) {
  const wasStopped = (span) => LIMITS.has(span.reason) && (span.kind === "agent" || Boolean(span.budget));
  const limited = run.spans.slice(1).filter((span) => span.budget || wasStopped(span));
  limited.sort((a, b) => wasStopped(b) - wasStopped(a) || (b.tokens ?? 0) - (a.tokens ?? 0));
  const block = async (span) =>
    el(
      "div.limited",
      el(
        "p",
        el("a", { href: here({ step: span.number }) }, span.name),
        " ",
        wasStopped(span) && status(span.status, span.reason),
      ),
      wasStopped(span) && el("p.quiet", (await run.part(`steps/${span.number}`)).detail),
      span.budget && gauges(run, span, span.budget),
    );
  const blocks = await Promise.all(limited.slice(0, MAX_BUDGETS).map(block));
  const others = limited.length - blocks.length;
  return (
    blocks.length > 0 &&
    section("Limits inside the run", blocks, others > 0 && el("p.quiet", `And ${count(others)} more.`))
  );
}
