// What the run is waiting for a person to decide, and how to resume it afterwards.

import { post, saved } from "./api.js";
import { el, paint } from "./dom.js";
import { counted, titled } from "./format.js";

const SHOWN = 3;
const LABELS = { done: "It took effect", retry: "Run it again", failed: "It did not" };
const HINTS = {
  approval: "If you reject it, tell the agent why",
  clarification: "Your answer",
  unknown_effect: "A note for the agent, such as the result",
};

/** A form stays in place for as long as its item is pending, so that what is being typed is never lost. */
export function pendingList(run, onDecided) {
  const [list, rest] = [el("div"), el("div")];
  const forms = new Map();

  function update() {
    const { pending, command, obstacle, state } = run.about;
    const items = pending.slice(0, SHOWN);
    for (const [id, form] of forms) {
      if (items.some((item) => item.id === id)) continue;
      // It keeps its place for a moment, or a second click would land on the next item's button.
      form.inert = true;
      forms.delete(id);
      setTimeout(() => form.remove(), 600);
    }
    for (const item of items.filter(({ id }) => !forms.has(id))) {
      forms.set(item.id, list.appendChild(card(run, item, onDecided)));
    }
    const lead = state === "waiting" ? "The decision is saved, but the run cannot be resumed from here." : "";
    paint(
      rest,
      el(
        "div",
        pending.length > SHOWN && el("p.quiet", `${counted(pending.length - SHOWN, "more item")} will follow these.`),
        command && el("p.advice", [lead, obstacle, "To resume: "].filter(Boolean).join(" "), el("code", command)),
      ),
    );
  }

  return { element: el("div", list, rest), update };
}

function card(run, item, onDecided) {
  const hint = HINTS[item.kind];
  const note = el("textarea", { rows: 1, placeholder: hint, "aria-label": hint });
  const problem = el("p.error", { role: "alert" });
  const button = (decision, index) =>
    el(index ? "button" : "button.primary", { onclick: () => decide(decision) }, LABELS[decision] ?? titled(decision));
  const controls = el("fieldset", note, item.decisions.map(button));

  async function decide(decision) {
    controls.disabled = true;
    try {
      await post("decide", { run: run.id, pending: item.id, decision, text: note.value });
      onDecided();
    } catch (error) {
      problem.textContent = error.message;
      controls.disabled = false;
    }
  }

  return el(
    "section.pending",
    { "aria-label": titled(item.kind) },
    el("h3", `${titled(item.kind)}, from `, el("a", { href: run.link("tree", { step: item.step }) }, item.agent)),
    el("p.question", item.question),
    item.tool && el("pre", `${item.tool} ${item.arguments}`),
    !saved && [controls, problem],
  );
}
