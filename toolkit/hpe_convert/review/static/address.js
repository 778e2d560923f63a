// The view lives in the address, so it can be reloaded, bookmarked and left with Back.

const NOT_FILTERS = ["head", "page"];

/** @param {string} name */
export const part = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** The filters and the order. */
export function filters() {
  const parts = new URLSearchParams(location.search);
  for (const name of NOT_FILTERS) parts.delete(name);
  return parts;
}

/** The changes that take every filter out. */
export const withoutFilters = () =>
  Object.fromEntries(
    filters()
      .keys()
      .map((name) => [name, ""]),
  );

/**
 * An empty value takes a part out.
 * @param {Record<string, string>} changes
 * @param {{step?: boolean}} options With `step`, Back returns to the address as it was.
 */
export function change(changes, { step = false } = {}) {
  const parts = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) parts.set(name, value);
    else parts.delete(name);
  }
  const address = location.pathname + (parts.size ? `?${parts}`.replaceAll("%3A", ":") : "");
  if (step) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}
