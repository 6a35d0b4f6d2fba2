// An output as a document, with citations that open their source.

import { el, empty, fold, section } from "./dom.js";
import { status } from "./format.js";
import { currentRoute, here } from "./route.js";
import { judged, objections, tally } from "./verdicts.js";

export async function answerView(run) {
  return answerOf(run, (await run.part("steps/0")).result, 0);
}

/** `step` starts the key of each citation's link. On a page with several runs, it names the run too. */
export function answerOf(run, result, step) {
  const { state, reason, detail } = run.about;
  const isDraft = result?.tally.length > 0;
  // A draft with errors ends as blocked, which its tally says better.
  const isJudged = isDraft && result.tally.every(({ name }) => name !== "unfinished");
  const isStopped = reason && state !== "waiting" && !isJudged;
  const absent = {
    running: "The team is still at work.",
    waiting: "The run is waiting. It has no answer yet.",
    interrupted: "The run's process has gone. It has no answer yet.",
  };
  return el(
    "div.answer",
    isStopped && el("p.ending", { "data-state": state }, status(state, reason), el("span", { dir: "auto" }, detail)),
    isDraft && tally(result.tally),
    result?.blocks.length
      ? [output(result, step), review(result), notes(result), sources(result, step), asJson(result)]
      : empty(absent[state] ?? "The run gave no output."),
  );
}

const TAGS = { paragraph: "p", code: "pre", quote: "blockquote", item: "li", row: "tr" };
const FLAGS = { uncited: "This cites no source.", unchecked: "This has a figure that could not be confirmed." };

/** `step` is the span whose output this is. */
export function output({ blocks, citations }, step) {
  const sentence = ({ spans, separator = " ", cites, flag, sign, verdict }, index) => [
    index > 0 && separator,
    verdict && judged(verdict, spans.map(styled)),
    flag && el(`span.${flag}`, { title: FLAGS[flag] }, spans.map(styled), el("sup", sign)),
    !verdict && !flag && spans.map(styled),
    cites.length > 0 && " ",
    cites.map((number) => cite("a.cite", step, number, citations[number - 1], number)),
  ];
  const cells = (tag, row) => row.children.map((cell) => draw(cell, cell.numeric ? `${tag}.number` : tag));
  const table = ([head, ...rows]) => {
    const body = rows.map((row) => el("tr", cells("td", row)));
    return el("div.scrolls", { dir: "auto" }, el("table", el("thead", el("tr", cells("th", head))), el("tbody", body)));
  };
  const draw = (block, tag = tagOf(block)) =>
    block.kind === "table"
      ? table(block.children)
      : el(
          tag,
          { start: block.start, dir: blocks.includes(block) && "auto" },
          block.sentences.map(sentence),
          block.children.map((child) => draw(child)),
        );
  return el(
    "article.output",
    blocks.map((block) => [draw(block), objections(block, (number) => source(step, citations[number - 1], number))]),
  );
}

function tagOf({ kind, level, start }) {
  if (kind === "heading") return `h${level + 1}`;
  if (kind === "list") return start === undefined ? "ul" : "ol";
  return TAGS[kind];
}

function styled({ text, code, italic, bold }) {
  const tags = [code && "code", italic && "em", bold && "b"].filter(Boolean);
  return tags.reduce((inner, tag) => el(tag, inner), text);
}

export function asJson({ json }) {
  return json && fold("json", "As JSON", el("pre", json));
}

function cite(selector, step, number, { place }, ...content) {
  const key = `${step}.${number}`;
  const isOpen = currentRoute().query.cite === key;
  const label = selector === "a.cite" ? `Citation ${number}: ${place}` : null;
  const attributes = { title: label && place, "aria-label": label, "aria-current": isOpen && "true" };
  return el(selector, { ...attributes, href: here({ cite: key }), "data-key": `${selector}-${key}` }, ...content);
}

function review({ closing, approved }) {
  return closing && el("p.review", { "data-approved": String(approved) }, closing);
}

function notes(result) {
  const note = (line) => el("p.note", { dir: "auto" }, line);
  return result.notes.map(({ title, lines }) => section(title, lines.map(note)));
}

function sources({ citations }, step) {
  const listed = citations.map((citation, index) => source(step, citation, index + 1));
  return listed.length > 0 && section("Sources", listed);
}

function source(step, citation, number) {
  return cite(
    "a.source",
    step,
    number,
    citation,
    el("span.cite", number),
    el("code", citation.place),
    citation.context && el("span.context", citation.context),
    el(citation.is_row ? "span.passage-text" : "q.passage-text", { dir: "auto" }, citation.passage),
  );
}
