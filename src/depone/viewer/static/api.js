// Where the data comes from: the server or, in a saved page, the file itself.

const embedded = document.getElementById("saved");
export const saved = embedded && JSON.parse(embedded.textContent);

// localStorage belongs to one port, and is shared by its tabs. A cookie would go to every port on this machine.
const TOKEN = "depone-token";
let adopting = null;

/** Take the token out of a start-up link, so that it stays neither in the address bar nor in the tab's history. */
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (saved || !given.has("token")) return;
  adopting = adopt(given.get("token"));
  history.replaceState(null, "", given.has("run") ? `#/run/${encodeURIComponent(given.get("run"))}` : "#/");
}

/** A link from an earlier start must not replace the token that other tabs are using. */
async function adopt(token) {
  const response = await fetch("api/token", { headers: { Authorization: `Bearer ${token}` } }).catch(() => null);
  if (response?.ok) localStorage.setItem(TOKEN, token);
}

async function request(path, options) {
  await adopting;
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The viewer's server does not answer. Is `depone ui` still running?");
  });
  const body = await response.json().catch(() => ({ error: `The viewer's server failed (${response.status}).` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

/** Call `look` now, and then again after each pause that it returns, until `signal` aborts. */
export async function follow(signal, onProblem, look, { whileHidden = false } = {}) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    let seconds = 0.5;
    try {
      if (isFirst || whileHidden || !document.hidden) seconds = await look();
      onProblem(null);
    } catch (error) {
      onProblem(error);
      seconds = 3;
    }
    if (saved) return;
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}
