// Builds URLs, and calls the server. Every URL is relative, because the page's own has the token.

/** The server has newer edits than this tab had seen. */
export class Conflict extends Error {}

/** A name whose value is a list is repeated. @param {Query} query */
export function encode(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => [name, String(one)]),
  );
  return new URLSearchParams(pairs);
}

/**
 * @param {string} view
 * @param {Query} query
 */
export function pageUrl(view, query) {
  return `#${view}?${encode(query)}`;
}

/**
 * @param {string} folder
 * @param {string} id
 * @param {Span} [span] The steps to select.
 */
export function episodeUrl(folder, id, span) {
  return pageUrl("episode", {
    in: folder,
    id,
    step: span?.[0],
    from: span?.[0],
    to: span && span[1] - 1,
  });
}

/**
 * Whether a page shows a subset, which cannot be changed.
 * @param {URLSearchParams} query
 * @param {Folder[]} folders
 */
export function isSubset(query, folders) {
  return folders.some(({ name, subset_of }) => name === query.get("in") && subset_of !== null);
}

/**
 * @param {string} route
 * @param {Query} query
 */
export function apiUrl(route, query) {
  return `api/${route}?${encode(query)}`;
}

/**
 * @param {string} url
 * @param {RequestInit} options
 */
export async function request(url, options) {
  const response = await fetch(url, options).catch((error) => {
    if (options.signal?.aborted) throw error;
    throw new Error("The studio does not answer. Start it again, and open the address it prints.");
  });
  if (response.ok) return response;
  throw new (response.status === 409 ? Conflict : Error)(await response.text());
}

/**
 * @template Body
 * @param {string} route
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Body>}
 */
export async function get(route, query, signal) {
  return (await request(apiUrl(route, query), { signal })).json();
}

/**
 * @template Body
 * @param {string} route
 * @param {object} body
 * @returns {Promise<Body>}
 */
export async function post(route, body) {
  return (await postRaw(route, body)).json();
}

/**
 * @param {string} route
 * @param {object} body
 */
export function postRaw(route, body) {
  const headers = { "content-type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return request(`api/${route}`, options);
}

/**
 * Calls `refresh` until it returns false, or the view is left. A failure does not end the polling,
 * and is shown only if it happens twice in a row.
 * @param {number} everyMs
 * @param {AbortSignal} signal
 * @param {() => Promise<boolean>} refresh
 */
export async function poll(everyMs, signal, refresh) {
  let failures = 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, everyMs));
    try {
      if (signal.aborted || !(await refresh())) return;
      failures = 0;
    } catch (error) {
      // main.js shows an unhandled rejection as a toast.
      if (++failures === 2) Promise.reject(error);
    }
  }
}
