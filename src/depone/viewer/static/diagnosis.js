// What went wrong or was wasted, as code finds it in the journal.

import { el, empty } from "./dom.js";
import { nameOf, titled } from "./format.js";
import { here } from "./route.js";

export async function diagnosisView(run, query) {
  const findings = await run.part("diagnosis");
  if (!findings.length)
    return empty("The diagnosis found nothing wrong. It looks for known patterns of failure, and asks no model.");

  function finding({ kind, detail, step }, index) {
    const span = run.spans[step];
    const place = span && [...run.above(span).slice(1), span].map(nameOf).join(" / ");
    const attributes = {
      href: here({ step, cite: null }),
      "data-key": `finding-${index}`,
      "aria-current": String(step) === query.step && "true",
    };
    return el("a.finding", attributes, el("p", el("b", titled(kind)), " ", el("span.quiet", place)), el("p", detail));
  }

  return el("div.findings", findings.map(finding));
}
