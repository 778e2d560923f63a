/** The server answered, and said no. */
export class Refusal extends Error {}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server has stopped. Start hpe-convert review again, and open the address that it prints.");
  });
  if (response.ok) return response;
  throw new (response.status < 500 ? Refusal : Error)(await response.text());
}

/**
 * @param {string} path
 * @param {Record<string, string> | URLSearchParams} [query]
 * @returns {Promise<any>}
 */
export async function get(path, query) {
  return (await ask(query ? `${path}?${new URLSearchParams(query)}` : path)).json();
}

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<any>}
 */
export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await ask(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
