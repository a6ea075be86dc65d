// The client of the review API. URLs are relative, so the page works under any prefix.

export const VERDICTS = ["unreviewed", "accepted", "rejected", "unsure"];
const POLL_INTERVAL_MS = 3000;
const pageId = crypto.getRandomValues(new Uint32Array(2)).join("-");

/** The summary. Each update replaces its `revision`, `counts`, `labels` and `classes`. */
export const review = await (await fetch("review")).json();

export const buildUrl = (path, query = {}) => `${review.api}/${path}?${new URLSearchParams(query)}`;

export async function requestApi(path, query, options) {
  const response = await fetch(buildUrl(path, query), options).catch(() => {
    throw new Error("The server does not respond. Start it again, then reload this page.");
  });
  if (response.status === 404) throw new Error("The server was restarted. Reload this page.");
  if (response.ok) return response;
  const { error = `HTTP status ${response.status}. Reload this page.` } = await response.json().catch(() => ({}));
  throw new Error(error);
}

export const fetchJson = async (path, query) => (await requestApi(path, query)).json();

/** Each detection's saved verdict, as an index into VERDICTS. A higher code marks a removed row. */
export let codes = new Uint8Array(await (await requestApi("verdicts")).arrayBuffer());

/** Cache of fetched detection details, by id. */
export const detections = new Map();

/** Functions that are called with each update and the previous codes of its detections. */
export const updateListeners = [];

export async function fetchDetections(ids) {
  const missingIds = [...ids].filter((id) => !detections.has(id)).map((id) => ["id", id]);
  if (!missingIds.length) return;
  for (const detection of await fetchJson("detections", missingIds)) {
    if (!detections.has(detection.id)) detections.set(detection.id, detection);
  }
}

export const fetchOrder = async (query) => new Uint32Array(await (await requestApi("order", query)).arrayBuffer());

function applyUpdate(update) {
  update.hasNewRows = update.row_count > codes.length;
  if (update.hasNewRows) {
    const previous = codes;
    (codes = new Uint8Array(update.row_count)).set(previous);
  }
  const previousCodes = update.changed.map(({ id }) => codes[id]);
  for (const detection of update.changed) {
    detections.set(detection.id, detection);
    codes[detection.id] = detection.code;
  }
  Object.assign(review, update.summary);
  for (const listener of updateListeners) listener(update, previousCodes);
  return update;
}

let lastRequest = Promise.resolve();
let pendingCount = 0;
addEventListener("beforeunload", (event) => pendingCount && event.preventDefault());

/** Requests are serialised, so that changes are saved in key-press order. */
const enqueue = (send) => (lastRequest = lastRequest.then(send, send));

export const fetchUpdate = () => enqueue(async () => applyUpdate(await fetchJson("changes", { since: review.revision })));

export function postChange(path, fields = {}) {
  // The revision is that of what the analyst saw, not that at the time of sending.
  const body = JSON.stringify({ ...fields, page: pageId, revision: review.revision, analyst: review.analyst });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  pendingCount++;
  const send = async () => applyUpdate(await (await requestApi(path, { since: review.revision }, options)).json());
  return enqueue(send).finally(() => pendingCount--);
}

/** Call `onChange` after another page has changed a verdict, or the source has grown. */
export async function pollUpdates(onChange) {
  const update = document.hidden ? null : await fetchUpdate().catch(() => null);
  setTimeout(pollUpdates, POLL_INTERVAL_MS, onChange);
  if (update?.changed.length || update?.hasNewRows) onChange(update);
}
