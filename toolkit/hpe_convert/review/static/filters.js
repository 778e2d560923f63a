// The form beside the grid. Each control is named as its part of the address, and a range has two.

import * as address from "./address.js";
import { get } from "./api.js";
import { button, element, input, make } from "./dom.js";
import { store } from "./review.js";

const form = /** @type {HTMLFormElement} */ (element("filters"));
const controls = /** @type {NodeListOf<HTMLInputElement | HTMLSelectElement>} */ (form.querySelectorAll("[name]"));
const groups = Map.groupBy(controls, (control) => control.name);

/** Fill the form from the address. */
export function showFilters() {
  for (const [name, group] of groups) {
    const value = address.part(name);
    const values = group.length > 1 ? value.split(":") : [name === "sort" ? value.replace(/^-/, "") : value];
    for (const [i, control] of group.entries()) {
      if (control !== document.activeElement) control.value = values[i] ?? "";
    }
  }
  input("descending").checked = address.part("sort").startsWith("-");
  if (address.part("sort") === "-worst") input("sort").value = "";
  button("clear").disabled = !address.filters().size;
}

/** @param {string} name */
function partOf(name) {
  const values = (groups.get(name) ?? []).map((control) => control.value.trim());
  if (name === "sort" && input("descending").checked) return `-${values[0] || "worst"}`;
  return values.some(Boolean) ? values.join(":") : "";
}

/** The flags, groups and sources that this store has. */
export async function fetchChoices() {
  /** @type {Record<string, string[]>} */
  const choices = await get("choices");
  for (const [name, values] of Object.entries(choices)) {
    const options = values.map((value) =>
      make("option", { value }, name === "flag" ? value.replaceAll("_", " ") : value),
    );
    element(`${name}-choices`).replaceChildren(...options);
  }
  for (const control of controls) {
    if (control instanceof HTMLSelectElement && control.name in choices) control.value = address.part(control.name);
  }
}

/** @param {(parts: Record<string, string>) => void} onChange */
export function listenToFilters(onChange) {
  for (const part of /** @type {NodeListOf<HTMLElement>} */ (form.querySelectorAll("[data-needs]"))) {
    part.hidden = !store.has.includes(part.dataset.needs ?? "");
  }
  form.onsubmit = (event) => event.preventDefault();
  // As it is typed: a list that changed on leaving a field would do so under the click that left it.
  form.oninput = ({ target }) => {
    const name = /** @type {HTMLInputElement} */ (target).name || "sort";
    onChange({ [name]: partOf(name) });
  };
  element("clear").onclick = () => onChange(address.withoutFilters());
}
