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

export function draftBox(folder, onStarted) {
  const label = "Paste a draft, as text or Markdown";
  const labels = { placeholder: label, "aria-label": label, "aria-keyshortcuts": "/" };
  const text = el("textarea", { rows: 8, dir: "auto", ...labels });
  const chooser = el("input", { type: "file", hidden: true, onchange: () => upload(chooser.files[0]) });
  const choose = el("button", { type: "button", onclick: () => chooser.click() }, "Upload a file…");
  const box = composer(folder, "Verify", onStarted, text, choose, chooser);

  async function upload(file) {
    if (!file) return;
    await box.send(async ({ max_draft_bytes }) => {
      if (file.size > max_draft_bytes) throw new Error(`A draft may have at most ${max_draft_bytes / MB} MB.`);
      return post("verify", { name: file.name, content: await base64(file) });
    });
    chooser.value = "";
  }

  box.element.addEventListener("submit", () => text.value.trim() && upload(new File([text.value], "Pasted draft")));
  box.element.addEventListener("dragover", (event) => event.preventDefault());
  box.element.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    upload(event.dataTransfer.files[0]);
  });
  return { element: box.element, text, update: box.update };
}

function composer(folder, action, onStarted, text, ...controls) {
  const button = el("button.primary", { type: "submit" }, action);
  const [status, error] = [el("span.quiet", { role: "status" }), el("p.error", { role: "alert" })];
  const row = el("div", status, controls, button);
  const element = el("form.composer", { onsubmit: (event) => event.preventDefault() }, text, row, error);
  const state = { isSending: false, isBusy: false };

  function update(isBusy = state.isBusy) {
    state.isBusy = isBusy;
    button.ariaDisabled = String(isBusy || state.isSending);
  }

  /** Return whether a run began. It waits for the files to be indexed, which the run would otherwise do again. */
  async function send(request) {
    if (state.isSending || state.isBusy) return false;
    state.isSending = true;
    update();
    error.textContent = "";
    status.textContent = folder.isReading() ? "This starts once the files have been read…" : "Starting…";
    try {
      await onStarted((await request(await folder.ready)).run);
      return true;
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
