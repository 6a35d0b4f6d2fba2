// Every view has a link: #/runs?status=waiting, #/batches, #/run/ID/timeline?step=12, #/run/ID/answer?cite=0.1

export function currentRoute() {
  const [path, query] = location.hash.slice(2).split("?");
  const [page, id, view] = path.split("/");
  return { page, id: id && decoded(id), view, query: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function href(segments, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)));
  return `#/${segments.filter(Boolean).map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** A link to this same view, with some of its query changed. */
export function here(changes) {
  const { page, id, view, query } = currentRoute();
  return href([page, id, view], { ...query, ...changes });
}

/** Change the query without adding to the tab's history, as typing in a filter should. */
export function amend(changes) {
  location.replace(here(changes));
}
