// The panel beside a view, which holds a step or a citation.

import { el, paint } from "./dom.js";
import { here } from "./route.js";

/** `content` is the view whose links open the panel. Closing it gives the focus back to the link that did. */
export function sidePanel(content) {
  const element = el("aside.panel", { hidden: true, tabindex: -1, "aria-label": "Details" });
  const shown = { key: null, opener: null };

  /** `key` tells one detail from another. While it stays the same, the focus does too. */
  function show(detail, key, isNewView) {
    const close = { href: here({ step: null, cite: null }), "aria-label": "Close", "aria-keyshortcuts": "Escape" };
    const hadFocus = element.contains(document.activeElement);
    const before = element.firstChild;
    element.hidden = !detail;
    paint(element, el("div", detail && [el("a.close", close, "×"), detail]));
    if (element.firstChild !== before) element.querySelectorAll(".window").forEach(centreMark);
    if (key === shown.key && !isNewView) return;
    shown.key = key;
    const current = "[aria-current=true], [aria-selected=true]";
    const chosen = content.querySelector(`:is(${current}):focus`) ?? content.querySelector(current);
    chosen?.scrollIntoView({ block: "nearest" });
    if (!detail) return hadFocus && content.querySelector(`[data-key="${CSS.escape(shown.opener)}"]`)?.focus();
    shown.opener = chosen?.dataset.key;
    element.scrollTop = 0;
    if (!document.activeElement.closest("[role=tree], input, textarea")) element.focus({ preventScroll: true });
  }

  element.addEventListener("toggle", ({ target }) => target.querySelectorAll(".window").forEach(centreMark), true);
  return { element, show };
}

/** Scroll a box to its first mark, and to as many of the others as fit beside it. The panel itself stays. */
export function centreMark(box) {
  const marks = [...box.querySelectorAll("mark")].map((each) => each.getBoundingClientRect());
  const [mark] = marks;
  if (!mark) return;
  const { top, left, width, height } = box.getBoundingClientRect();
  const end = Math.max(mark.right, ...marks.map(({ right }) => right).filter((right) => right - mark.left < width));
  const isBeyond = mark.left < left || end > left + width;
  const margin = Math.max(12, (width - (end - mark.left)) / 2);
  box.scrollBy(isBeyond ? mark.left - left - margin : 0, mark.top - top - height / 2);
}
