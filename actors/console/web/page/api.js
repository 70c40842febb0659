// Calls the JSON API, and manages the token and the URL's fragment.

const TOKEN = "rainband-token";
const PATIENCE = 15000; // timeout of a GET, in ms. An action has none, since a drain may be long.

/**
 * A failed request. `status` is the HTTP status, or 0 if no answer came. If it `isUncertain`, the
 * request may have been carried out all the same.
 */
export class Refusal extends Error {
  constructor(status, message, isUncertain) {
    super(message);
    Object.assign(this, { status, isUncertain });
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

export const link = (name) => `#topology=${encodeURIComponent(name)}`;

/** Returns the chosen topology's name or null, and moves any token from the URL to storage. */
export function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const name = given.get("topology");
  if (given.has("token")) {
    setToken(given.get("token"));
    history.replaceState(null, "", name ? link(name) : location.pathname);
  }
  return name || null;
}

const path = (name) => `api/topologies/${encodeURIComponent(name)}`;

export const list = () => read("api/topologies");
export const status = (name) => read(path(name));
export const points = (name, after) => read(`${path(name)}/history?after=${after}`);
export const lines = (name, after) => read(`${path(name)}/logs?after=${after}`);
export const ending = (name) => read(`${path(name)}/ending`);
export const farewell = () => request("api/farewell", { cache: "no-store" });
export const sample = (name, stream) =>
  read(`${path(name)}/sample?stream=${encodeURIComponent(stream)}`);

// A browser sends a request again if its connection breaks. The key lets the server act only once.
export const act = (name, action, body = {}) =>
  request(`${path(name)}/${action}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-"),
    },
    body: JSON.stringify(body),
  });

const read = (url) => request(url, { signal: AbortSignal.timeout(PATIENCE) });

async function request(url, init) {
  const headers = { ...init.headers };
  if (hasToken()) {
    // A header holds bytes, and the server reads them as UTF-8.
    const token = new TextEncoder().encode(sessionStorage.getItem(TOKEN));
    headers.Authorization = `Bearer ${String.fromCharCode(...token.filter((byte) => byte >= 32))}`;
  }
  let response;
  try {
    response = await fetch(url, { ...init, headers });
    if (response.ok) return await response.json();
  } catch {
    throw new Refusal(0, "The server does not answer.", true);
  }
  const body = await response.json().catch(() => null);
  const { status } = response;
  if (body?.error) throw new Refusal(status, body.error, Boolean(body.uncertain));
  throw new Refusal(status, `The server answered ${status}.`, status >= 500); // as a proxy does
}
