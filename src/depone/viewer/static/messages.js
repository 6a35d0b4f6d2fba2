// Messages and events in order, or the chain of causes that led to one.

import { el, empty, facts } from "./dom.js";
import { clock, count } from "./format.js";
import { here } from "./route.js";

const PAGE = 300;

export async function messagesView(run, query) {
  const envelopes = await run.part("messages");
  if (!envelopes.length) return empty("This run sent no messages and published no events.");
  const byId = new Map(envelopes.map((envelope, index) => [envelope.id, { ...envelope, number: index + 1 }]));
  const chain = new Set();
  for (let link = byId.get(query.id); link && !chain.has(link); link = byId.get(link.causation_id)) chain.add(link);
  const limit = Number(query.limit) || PAGE;
  const shown = chain.size ? [...chain].reverse() : [...byId.values()].slice(0, limit);

  function card({ id, number, kind, sender, recipient, body, timestamp, causation_id, shared, from_other_run }) {
    const cause = byId.get(causation_id);
    return el(
      "li",
      el("a.number", { href: here({ id }), title: id, "aria-current": id === query.id && "true" }, `#${number}`),
      el(
        "div",
        el("p", el("b", sender), " → ", el(kind === "event" ? "code" : "b", recipient)),
        facts(
          kind,
          clock(timestamp),
          shared !== undefined && `on the shared log ${shared}`,
          from_other_run && "from another run",
          cause
            ? el("a", { href: here({ id }) }, `caused by #${cause.number}`)
            : causation_id && `caused by ${causation_id}, which is private to another run`,
        ),
      ),
      el("pre", body),
    );
  }

  const all = el("a", { href: here({ id: null }) }, `Show all ${count(envelopes.length)}`);
  return el(
    "div",
    chain.size > 0 && el("p.advice", `What led to #${byId.get(query.id).number}, first cause first. `, all),
    el("ol.messages", shown.map(card)),
    !chain.size &&
      limit < envelopes.length &&
      el("p.pager", el("a", { href: here({ limit: limit * 5 }) }, "Show more")),
  );
}
