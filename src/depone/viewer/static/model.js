// What the page knows of one run: a light tree that follows the journal, and details that are fetched when needed.

import { get, saved } from "./api.js";
import { href } from "./route.js";

export class Run {
  /** By number. The run itself is 0. */
  spans = [];
  /** The latest overview: state, task, budget, what is pending. */
  about = null;
  /** By id: what it has asked of people, in the order in which the page learned of each. */
  requests = new Map();
  #parts = new Map();
  #waiting = new Set();

  constructor(id) {
    this.id = id;
  }

  async refresh() {
    const about = saved?.overview ?? (await get("run", { run: this.id, after: this.about?.seq ?? 0 }));
    if (this.about && about.created !== this.about.created) return location.reload(); // deleted, and its id used again
    if (about.seq < this.about?.seq) return;
    if (about.seq !== this.about?.seq || about.state !== this.about?.state) this.#parts.clear();
    for (const row of about.spans) {
      const known = this.spans[row.number];
      this.spans[row.number] = { ...row, children: known?.children ?? [] };
      if (!known) this.spans[row.parent]?.children.push(row.number);
    }
    for (const item of about.requests) this.requests.set(item.id, item);
    this.about = about;
    const asking = about.pending.map(({ step }) => this.spans[step]).filter(({ kind }) => kind === "question");
    this.#waiting = new Set(asking.flatMap((span) => this.above(span)));
  }

  get isLive() {
    return !saved && (this.about.state === "running" || Boolean(this.about.is_going_on));
  }

  async part(name) {
    if (saved && !Object.hasOwn(saved.parts, name)) throw new Error("This run has no such step.");
    if (saved) return saved.parts[name];
    if (!this.#parts.has(name)) this.#parts.set(name, this.fetch(name));
    try {
      return await this.#parts.get(name);
    } catch (error) {
      this.#parts.delete(name);
      throw error;
    }
  }

  /** Ask for a part again, as `part` does only when the run has changed. */
  fetch(name) {
    return get("part", { run: this.id, name });
  }

  /** The numbers of the steps whose arguments, reply, result or error hold the text. */
  async search(text) {
    if (!saved) return this.part(`search/${text}`);
    const folded = (value) => value.toLowerCase().replace(/(?<=\d),(?=\d{3})/g, "");
    const fits = (step) =>
      [step.arguments, step.edited, step.value, step.reply?.content, step.note, step.detail, step.errors]
        .concat(step.records?.map(({ body }) => body))
        .some((each) => each && folded(String(each)).includes(folded(text)));
    return this.spans.map(({ number }) => number).filter((number) => fits(saved.parts[`steps/${number}`]));
  }

  link(view, query) {
    return href(["run", this.id, view], query);
  }

  children(span) {
    return span.children.map((number) => this.spans[number]);
  }

  /** From the run down to the span's parent. */
  above(span) {
    const parent = this.spans[span.parent];
    return parent ? [...this.above(parent), parent] : [];
  }

  /** A span that never ended is running only while all above it are. */
  stateOf(span) {
    if (span.number === 0) return this.about.state;
    if (span.status !== "running") return span.status;
    if (this.#waiting.has(span)) return "waiting";
    return this.about.state === "running" && !this.#ended(span) ? "running" : "unfinished";
  }

  /** A step that was cut off ends with its agent. */
  endOf(span) {
    return this.#ended(span) ?? this.now;
  }

  #ended(span) {
    return span && (span.ended ?? this.#ended(this.spans[span.parent]));
  }

  /** Seconds since the run began, without the time for which no process was running it. */
  elapsed(at) {
    const paused = this.about.pauses.reduce((sum, [from, to]) => sum + Math.max(0, Math.min(at, to) - from), 0);
    return Math.max(0, at - this.spans[0].started - paused);
  }

  get now() {
    const isTicking = this.isLive && this.about.state === "running" && this.about.latest;
    return isTicking ? Math.max(Date.now() / 1000, this.about.latest) : this.about.latest;
  }

  seconds(span) {
    return Math.max(0, this.elapsed(this.endOf(span)) - this.elapsed(span.started));
  }
}
