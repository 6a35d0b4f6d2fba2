// A citation: its quote marked on its page and in the passage that the journal holds, and the step that read it.

import { el, empty, fold, section } from "./dom.js";
import { clock, nameOf } from "./format.js";
import { citedPage, picture } from "./picture.js";

const CHECKS = {
  image: "read from an image, not checked",
  quotes: "quote found",
  numbers: "numbers found",
  calculation: "calculation recorded",
  verbatim: "word for word",
};

/** `update` is called when the picture of the page is ready, which takes seconds for a scan. */
export async function citationPanel(run, step, number, update) {
  const citation = (await run.part(`citations/${step}`))[number - 1];
  if (!citation) return empty("There is no such citation.");
  const { reading, quote } = citation;
  const link = (span, text = nameOf(span)) => el("a", { href: run.link("tree", { step: span.number }) }, text);
  const heading = [el("p.kind", `Citation ${number}`), el("h2", el("code", citation.place))];
  const page = citation.has_page ? await citedPage(run, step, number, update) : {};
  heading.push(
    !page && el("p.notice", { role: "status" }, "Finding the words on the page…"),
    page?.problem && el("p.notice", { role: "status" }, page.problem, " This is the passage that was recorded."),
  );
  if (!reading) {
    const absent = empty("No passage in this run's journal holds this quote.");
    return el("div.citation", heading, el("blockquote", quote), page?.image ? picture(page, citation.place) : absent);
  }

  const [read, reader] = [run.spans[reading.step], run.spans[reading.reader]];
  const { evidence } = await run.part(`steps/${reading.step}`);
  const cited = evidence[reading.position];
  const around = evidence.filter((other) => ["source", "page", "sheet"].every((name) => other[name] === cited[name]));
  around.sort((a, b) => (a.row ?? a.line ?? 0) - (b.row ?? b.line ?? 0));
  const marked = (other) => passage(other, other === cited ? [reading.offset, reading.offset + quote.length] : null);
  const citers = citation.cited_by.map((citer, index) => [index > 0 && ", ", link(run.spans[citer])]);
  const frame = { tabindex: 0, role: "group", "aria-label": "The source as it was read" };
  const recorded = [
    citation.table ? citedTable(citation.table, frame) : el("div.passages.window", frame, around.map(marked)),
    el(
      "p.quiet.small",
      `As it was read at ${clock(read.ended ?? read.started)}, whatever the source says now. Hash `,
      el("code", reading.hash),
    ),
  ];
  return el(
    "div.citation",
    heading,
    !page?.image
      ? recorded
      : citation.table
        ? [recorded[0], picture(page, citation.place)]
        : [picture(page, citation.place), fold("recorded", "The text as it was read", recorded)],
    el(
      "dl",
      read === reader
        ? [el("dt", "Given to"), el("dd", link(reader))]
        : [
            el("dt", "Read by"),
            el("dd", link(reader)),
            el("dt", "In step"),
            el("dd", link(read), " ", el("span.quiet", read.hint)),
          ],
      citers.length > 0 && [el("dt", "Cited by"), el("dd", citers)],
    ),
    section(citation.claims.length > 1 ? "Claims that cite it" : "The claim that cites it", citation.claims.map(claim)),
  );
}

/** The header and the rows' names stay in view while the table scrolls. */
function citedTable({ captions, header, rows }, frame) {
  const names = (row) => el("tr", ...row.map((name) => el("th", { scope: "col" }, name)));
  const cells = ({ number, cells, marked }) =>
    el(
      marked.length ? "tr.cited" : "tr",
      { "data-line": number },
      cells.map((cell, column) => el("td", { dir: "auto" }, marked.includes(column) ? el("mark", cell) : cell)),
    );
  const table = el("table", el("thead", header.map(names)), el("tbody", rows.map(cells)));
  return [captions.length > 0 && el("p.quiet.small", captions.join(" · ")), el("div.grid.window", frame, table)];
}

function claim({ text, checks, calculations }) {
  return el(
    "div.claim",
    el("p", text),
    el(
      "p",
      checks.map((check) => el("span.check", CHECKS[check] ?? check)),
    ),
    calculations.map((calculation) => el("pre", calculation)),
  );
}

/** The passage with its line numbers. `range` is the part of its text to mark. */
export function passage({ text, line, row }, range) {
  const first = row ?? line;
  let start = 0;
  const lines = text.split("\n").map((content, index) => {
    const [from, to] = range ? range.map((at) => Math.max(0, at - start)) : [0, 0];
    const quoted = content.slice(from, to);
    start += content.length + 1;
    return el(
      quoted ? "div.line.cited" : "div.line",
      { "data-line": first && first + index },
      el("span", quoted ? [content.slice(0, from), el("mark", quoted), content.slice(to)] : content),
    );
  });
  return el("div.passage", { style: { "--digits": first ? String(first + lines.length).length : 0 } }, lines);
}
