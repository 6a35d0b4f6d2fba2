// Numbers, times and states, as the page writes them.

import { el } from "./dom.js";

const WHOLE = new Intl.NumberFormat("en-US");
const TINY = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 2 });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

export const count = (number) => WHOLE.format(number ?? 0);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const dollars = (cost) =>
  cost ? `$${cost < 0.0001 ? TINY.format(cost) : cost.toFixed(cost >= 1 ? 2 : 4)}` : "";
export const day = (at) => DAY.format(at * 1000);
export const clock = (at) => CLOCK.format(at * 1000);
export const words = (name) => name.replaceAll("_", " ");
export const titled = (name) => name.charAt(0).toUpperCase() + words(name).slice(1);

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  const [amount, large, small] = whole < 3600 ? [whole, "min", "s"] : [Math.round(whole / 60), "h", "min"];
  return `${Math.floor(amount / 60)} ${large}${amount % 60 ? ` ${amount % 60} ${small}` : ""}`;
}

export function status(state, reason) {
  return el("span.status", { "data-state": state }, words(state), reason && el("span.reason", `: ${words(reason)}`));
}

export function nameOf(span) {
  return span.kind === "question" ? words(span.name) : span.name || "run";
}
