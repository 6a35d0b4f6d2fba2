// A cited page as a picture, with the cited words marked on it.

import { saved } from "./api.js";
import { el } from "./dom.js";
import { centreMark } from "./panel.js";

const MOMENT_MS = 700;

/** Only the open citation's page is kept, so a file that has changed meanwhile is noticed when it is opened again. */
let open = null;

/** Return the page or `{ problem }`. If that takes more than a moment, return null and call `update` later. */
export async function citedPage(run, step, number, update) {
  const name = `pages/${step}/${number}`;
  if (saved) {
    const page = saved.parts[name] ?? { problem: "This file does not hold the page." };
    return { ...page, image: page.image ?? saved.parts[page.same_as]?.image };
  }
  if (open?.run !== run || open.name !== name) {
    const asked = (open = { run, name, page: null });
    const fetching = run.fetch(name).catch((error) => ({ problem: error.message }));
    const ready = fetching.then((page) => (asked.page = page));
    ready.then(() => open === asked && update());
    asked.soon = Promise.race([ready, new Promise((resolve) => setTimeout(resolve, MOMENT_MS))]);
  }
  const latest = open;
  await latest.soon;
  return latest.page;
}

addEventListener("hashchange", () => (open = null));

export function picture({ image, passage, marks }, place) {
  const box = (selector, [left, top, right, bottom]) =>
    el(selector, { style: { inset: [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ") } });
  const centre = () => centreMark(frame);
  const frame = el(
    "div.frame",
    { tabindex: 0, role: "group", "aria-label": "The cited page", "data-key": "page" },
    el(
      "div.sheet",
      el("img", { src: image, alt: `${place}, with the cited words marked`, onload: centre }),
      passage.map((each) => box("span", each)),
      marks.map((each) => box("mark", each)),
    ),
  );
  return el("figure.picture", el("label", el("input", { type: "checkbox", onchange: centre }), "Zoom"), frame);
}
