// What both views share: the store, the state of its corrections file, the listed heads, and this tab's own steps.

import * as address from "./address.js";
import { get, post } from "./api.js";
import { button, count, element, make } from "./dom.js";
import { writeFailed } from "./work.js";

/** @import { Card, Edit, Head, State, Store } from "./types.js" */

/** @type {Store} */
export const store = await get("store");

/** The heads that pass the filters. It changes only when it is fetched, never because a head was decided on. */
export const list = {
  /** @type {number[]} */ heads: [],
  /** @type {number[][]} */ coverage: [],
  scarce: "",
};

/**
 * Undo takes back only these, so one tab never undoes another.
 * @type {number[]}
 */
const steps = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");

export async function fetchList() {
  Object.assign(list, await get("heads", address.filters()));
}

/** @param {string[]} warnings */
export function showWarnings(warnings) {
  const box = element("warnings");
  if (box.textContent !== warnings.join("")) box.replaceChildren(...warnings.map((text) => make("p", {}, text)));
}

/** @param {State} state */
export function showState(state) {
  store.state = state;
  const counts = Object.entries(state.counts).filter(([name, number]) => number || name === "undecided");
  element("progress").replaceChildren(
    ...counts.map(([name, number]) => make("span", { className: name }, `${count(number)} ${name}`)),
  );
  showWarnings(state.warnings);
  element("checking").hidden = !state.checking;
  button("undo").disabled = !steps.length;
  sessionStorage.setItem(location.pathname, JSON.stringify(steps));
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function write(path, body) {
  const answer = await post(path, body).catch((error) => {
    writeFailed();
    throw error;
  });
  if (typeof answer.step === "number") steps.push(answer.step);
  showState(answer.state);
  return answer;
}

/**
 * The server refuses it if the file no longer says of these heads what the cards do.
 * @param {Card[]} cards
 * @param {"accept" | "reject" | "reset" | "edit"} action
 * @param {Edit} [edit] With it, the answer has the head as it is afterwards.
 * @returns {Promise<{head: Head}>}
 */
export function decide(cards, action, edit) {
  return write("decide", { seen: Object.fromEntries(cards.map((card) => [card.head, card.revision])), action, edit });
}

/** @returns {Promise<number[]>} The heads that it changed. */
export async function undoStep() {
  const step = steps.pop();
  if (step === undefined) return [];
  button("undo").disabled = !steps.length;
  return (await write("undo", { step })).heads;
}

/**
 * The first listed head after this place that has no decision, going round the end.
 * @param {number} place
 */
export async function undecidedAfter(place) {
  const decided = new Set(await get("decided"));
  const isOpen = (/** @type {number} */ head) => !decided.has(head);
  return list.heads.slice(place + 1).find(isOpen) ?? list.heads.slice(0, Math.max(place, 0)).find(isOpen);
}

/** What there is left to do once a list has been gone through. */
export function whatNext() {
  const { undecided } = store.state.counts;
  return undecided
    ? `${count(undecided)} in the store ${undecided === 1 ? "is" : "are"} still undecided: press U for the next of this list, or “Apply” to write what you have.`
    : "Every head is decided. Click “Apply” to write the corrected store.";
}
