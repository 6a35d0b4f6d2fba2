// The box for a question, and the one for a draft.

import { post } from "./api.js";
import { el } from "./dom.js";

const MB = 1_000_000;

/** `follows` gives the run that a question follows up, if any. `onStarted` is given the id of the new run. */
export function questionBox(folder, follows, onStarted) {
  const text = el("textarea", { rows: 2, dir: "auto", maxlength: 20000, "aria-keyshortcuts": "/", onkeydown });
  const fresh = el("a", { href: "#/ask" }, "New question");
  const box = composer(folder, "Ask", onStarted, text, fresh);
  const ask = (question) => box.send(() => post("ask", { question, follows: follows() }));

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.element.requestSubmit();
  }

  box.element.addEventListener("submit", async () => {
    const question = text.value;
    if (question.trim() && (await ask(question)) && text.value === question) text.value = "";
  });

  function update(isBusy) {
    text.ariaLabel = text.placeholder = follows() ? "Ask a follow-up" : "Ask a question";
    fresh.hidden = !follows();
    box.update(isBusy);
  }

  return { element: box.element, text, update, ask };
}

/** A file may be dropped anywhere on the page, since a near miss would make the browser leave the page to open it. */
export function draftBox(folder, onStarted, signal) {
  const label = "Paste a draft, as text or Markdown";
  const labels = { placeholder: label, "aria-label": label, "aria-keyshortcuts": "/" };
  const text = el("textarea", { rows: 8, dir: "auto", ...labels });
  const chooser = el("input", { type: "file", hidden: true, onchange: () => upload(chooser.files[0]) });
  const choose = el("button", { type: "button", onclick: () => chooser.click() }, "Upload a file…");
  const box = composer(folder, "Verify", onStarted, text, choose, chooser);

  async function upload(file, ...others) {
    if (!file) return;
    await box.send(async ({ max_draft_bytes }) => {
      if (others.length) throw new Error("Drop one draft at a time.");
      if (file.size > max_draft_bytes) throw new Error(`A draft may have at most ${max_draft_bytes / MB} MB.`);
      return post("verify", { name: file.name, content: await base64(file) });
    });
    chooser.value = "";
  }

  box.element.addEventListener("submit", () => text.value.trim() && upload(new File([text.value], "Pasted draft")));

  function onDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (box.element.hidden) event.dataTransfer.dropEffect = "none";
    else if (event.type === "drop") upload(...event.dataTransfer.files);
  }

  for (const name of ["dragover", "drop"]) addEventListener(name, onDrag, { signal });
  return { element: box.element, text, update: box.update };
}

function composer(folder, action, onStarted, text, ...controls) {
  const button = el("button.primary", { type: "submit" }, action);
  const [status, error] = [el("span.quiet", { role: "status" }), el("p.error", { role: "alert" })];
  const stop = el("button", { type: "button", hidden: true }, "Stop");
  const row = el("div", status, stop, controls, button);
  const element = el("form.composer", { onsubmit: (event) => event.preventDefault() }, text, row, error);
  const state = { isSending: false, isBusy: false };

  function update(isBusy = state.isBusy) {
    state.isBusy = isBusy;
    button.ariaDisabled = String(isBusy || state.isSending);
  }

  /** Wait for the files to be indexed, which the run would otherwise do again. Return null if Stop is pressed first. */
  async function indexed() {
    stop.hidden = !folder.isReading();
    status.textContent = stop.hidden ? "Starting…" : "This starts once the files have been read…";
    const stopped = new Promise((resolve) => (stop.onclick = () => resolve(null)));
    const listing = await Promise.race([folder.ready, stopped]);
    if (document.activeElement === stop) text.focus();
    stop.hidden = true;
    status.textContent = "Starting…";
    return listing;
  }

  /** Return whether a run began. */
  async function send(request) {
    if (state.isSending || state.isBusy) return false;
    state.isSending = true;
    update();
    error.textContent = "";
    try {
      const listing = await indexed();
      if (listing) await onStarted((await request(listing)).run);
      return Boolean(listing);
    } catch (problem) {
      error.textContent = problem.message;
      return false;
    } finally {
      state.isSending = false;
      status.textContent = "";
      update();
    }
  }

  return { element, update, send };
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} could not be opened.`));
    reader.readAsDataURL(file);
  });
}
