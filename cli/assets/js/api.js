// Calls the console's API with this run's token.

/** A failed call. Status 0 means that there was no answer. */
export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Keeps a token for all tabs of this origin, port included. The token is tested first, so that a
 * link from elsewhere cannot replace a valid token.
 * @param {string} token
 */
export async function signIn(token) {
  await call("inbox", {}, token);
  localStorage.setItem("token", token);
}

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Params} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Path]>}
 */
export async function get(path, params = {}, signal) {
  const answer = await (await call(path + search(params), { signal })).json();
  signal?.throwIfAborted();
  return answer;
}

/**
 * @template {keyof Results} Path
 * @param {Path} path
 * @param {object} body
 * @param {Params} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Results[Path]>}
 */
export async function post(path, body, params = {}, signal) {
  const headers = { "content-type": "application/json" };
  return (
    await call(path + search(params), { method: "POST", headers, body: JSON.stringify(body), signal })
  ).json();
}

/** An event's body as it arrived. @param {string} key */
export async function bytes(key) {
  return (await call(`bytes${search({ key })}`, {})).blob();
}

/** The query of a URL, with its `?` if it has any. @param {Params} params */
export function search(params) {
  const given = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
  const text = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return text && `?${text}`;
}

/** @param {string} path @param {RequestInit} init */
async function call(path, init, token = localStorage.getItem("token") ?? "") {
  const headers = { ...init.headers, authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch(() => {
    throw new ApiError(
      0,
      "Pokea does not answer. If its command has been restarted, open the new link that it printed.",
    );
  });
  // The server's own message comes from its query parser, and would mean little to a person.
  if (response.status === 400) throw new ApiError(400, "A part of the address is missing or mistyped.");
  if (!response.ok) throw new ApiError(response.status, await response.text());
  return response;
}
