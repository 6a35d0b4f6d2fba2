// What the run asks a person to decide, and how to resume it afterwards.
//
// No click may land on another card than the one that the person was reading. So a card is never removed or reworded,
// it keeps its size when it is settled, and new cards go at the end. One that has just appeared or moved ignores clicks.

import { post, saved } from "./api.js";
import { el, fold, paint } from "./dom.js";
import { day, titled } from "./format.js";

const HOLD_MS = 1200;
const NAME = "depone-name";
const LABELS = { done: "It took effect", retry: "Run it again", failed: "It did not" };
const VERDICTS = {
  approve: "Approved",
  reject: "Rejected",
  answer: "Answered",
  done: "Confirmed as having taken effect",
  retry: "Allowed to run again",
  failed: "Confirmed as not having taken effect",
};
const HINTS = {
  approval: "If you reject it, tell the agent why",
  clarification: "Your answer",
  unknown_effect: "A note for the agent, such as the result",
};

export function pendingList(run, onDecided) {
  const [list, rest] = [el("div"), el("div")];
  const element = el("div", list, rest);
  const cards = [];
  const latest = new Map();
  // Whatever moves a card, such as a longer heading or an error in the card above, changes the size of the page or of a card.
  const sizes = new ResizeObserver(() => cards.forEach((each) => each.holdIfMoved()));
  let isFirst = true;

  function update() {
    for (const item of run.requests.values()) {
      const shown = latest.get(item.id);
      shown?.update(item);
      if (item.state === "open" ? !shown?.isOpen && !shown?.isDecided : item.state === "saved" && !shown) add(item);
    }
    if (isFirst) sizes.observe(element.parentElement);
    isFirst = false;
    paint(rest, el("div", advice(run)));
  }

  function add(item) {
    const card = new Card(run, item, (fields) => post("decide", { run: run.id, ...fields }).finally(onDecided));
    cards.push(card);
    latest.set(item.id, card);
    sizes.observe(list.appendChild(card.element));
    if (!isFirst) card.hold();
  }

  return { element, update };
}

function advice(run) {
  const { command, obstacle } = run.about;
  const waiting = [...run.requests.values()].filter(({ state }) => state === "saved");
  const isSaved = waiting.some(({ answer }) => !answer.expired);
  const lead = [
    isSaved
      ? "The decision is saved, but the run has not continued."
      : waiting.length && "The agent has not been told.",
    obstacle,
    "To resume, run this in a terminal: ",
  ];
  return command && el("p.advice", lead.filter(Boolean).join(" "), el("code", command));
}

class Card {
  #item;
  #settled = null;
  #isMine = false;
  #holding = null;
  #top = null;
  #buttons;
  #controls;
  #verdict = el("div.verdict", { "aria-live": "polite" });
  #problem = el("p.error", { role: "alert" });

  /** `send` takes a decision to the server, and throws if it is refused. */
  constructor(run, item, send) {
    this.#item = item;
    this.#controls = this.#form(send);
    const expiry = item.expires_at && day(Date.parse(item.expires_at) / 1000);
    this.element = el(
      "section.pending",
      { "aria-label": titled(item.kind), tabindex: -1 },
      el("h3", `${titled(item.kind)}, from `, el("a", { href: run.link("tree", { step: item.step }) }, item.agent)),
      el("p.question", { dir: "auto" }, item.question),
      item.tool && el("pre", `${item.tool} ${item.arguments}`),
      el("div.decision", !saved && item.state === "open" && this.#controls, this.#verdict),
      expiry && item.state === "open" && el("p.expiry", `Expires ${expiry}, and then counts as rejected.`),
      this.#problem,
    );
    if (item.state !== "open") this.#settle(item);
  }

  get isOpen() {
    return !this.#settled;
  }

  get isDecided() {
    return Boolean(this.#settled?.answer);
  }

  /** Take in the request as it now stands. */
  update(item) {
    if (this.isOpen && (item.state !== "open" || item.question !== this.#item.question)) this.#settle(item);
  }

  hold() {
    const mark = (value) => this.#buttons.forEach((button) => (button.ariaDisabled = value));
    clearTimeout(this.#holding);
    mark("true");
    this.#holding = setTimeout(() => mark((this.#holding = null)), HOLD_MS);
  }

  holdIfMoved() {
    if (this.#top !== null && this.#top !== this.element.offsetTop) this.hold();
    this.#top = this.element.offsetTop;
  }

  #form(send) {
    const { id, kind, question, decisions, arguments: original } = this.#item;
    const note = el("textarea", { rows: 1, placeholder: HINTS[kind], "aria-label": HINTS[kind] });
    const name = nameField();
    const oninput = () => (this.#buttons[0].textContent = isEdited() ? "Approve with changes" : "Approve");
    const editor = el("textarea.arguments", { "aria-label": "Arguments, as JSON", spellcheck: "false", oninput });
    const isEdited = () => editor.value !== editor.defaultValue;
    editor.defaultValue = original ?? "";

    const button = (decision, index) => {
      const changes = () => (decision === "approve" && isEdited() ? editor.value : null);
      const fields = () => ({
        pending: id,
        question,
        decision,
        text: note.value,
        by: name.value,
        arguments: changes(),
      });
      // Whether a write took effect is a fact, so no answer to that is suggested.
      const selector = index === 0 && kind !== "unknown_effect" ? "button.primary" : "button";
      return el(selector, { onclick: () => this.#decide(() => send(fields())) }, LABELS[decision] ?? titled(decision));
    };
    this.#buttons = decisions.map(button);
    const editing = kind === "approval" && original && fold(`edit-${id}`, "Change the arguments", editor);
    return el("fieldset", editing, note, name, el("span.buttons", this.#buttons));
  }

  async #decide(send) {
    if (this.#holding) return;
    this.element.focus({ preventScroll: true }); // The keyboard stays on this card, and never jumps to the next.
    this.#controls.disabled = this.#isMine = true;
    this.#problem.style.visibility = "hidden";
    try {
      await send();
    } catch (error) {
      this.#problem.textContent = error.message;
      this.#problem.style.visibility = "";
      this.#isMine = this.#controls.disabled = false;
      if (this.#settled) this.#settle(this.#settled);
    }
  }

  /** The verdict covers the controls, which stay to hold their space. */
  #settle(item) {
    const { answer } = (this.#settled = item);
    this.#controls.disabled = true;
    this.element.dataset.settled = answer?.decision ?? "";
    const said = el(
      "p",
      el("b", verdictOf(item, this.#isMine)),
      " ",
      answer?.text && el("q", { dir: "auto" }, answer.text),
    );
    const changed = answer?.arguments && el("p", "With changed arguments: ", el("code", answer.arguments));
    paint(this.#verdict, el("div", said, changed));
  }
}

function verdictOf({ state, answer }, isMine) {
  if (state === "open") return "This question has changed. The new one is below.";
  if (!answer) return "This is no longer asked.";
  if (answer.expired) return "Expired, which counts as rejected.";
  return `${VERDICTS[answer.decision]} by ${answer.by ?? (isMine ? "you" : "someone who gave no name")}.`;
}

/** The name is typed once, and is kept for every card and for later visits. */
function nameField() {
  const oninput = ({ target }) => {
    localStorage.setItem(NAME, target.value);
    for (const other of document.querySelectorAll(".pending .name")) if (other !== target) other.value = target.value;
  };
  const attributes = { placeholder: "Your name", "aria-label": "Your name", autocomplete: "name", maxlength: 200 };
  return el("input.name", { ...attributes, type: "text", value: !saved && localStorage.getItem(NAME), oninput });
}
