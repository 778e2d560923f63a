// Everything happens in the order it was asked for, and the status says only what is true.

import { element } from "./dom.js";

let queue = Promise.resolve();
let waiting = 0;
let unsaved = false;
let failure = "";

function showStatus() {
  const settled = unsaved ? "Not saved yet" : "All saved";
  const status = element("status");
  status.textContent = waiting ? "Working…" : failure || settled;
  status.className = !waiting && (failure || unsaved) ? "error" : "";
}

/**
 * A line for the user, which stays until the next thing that they do.
 * @param {string} text
 * @param {"" | "error"} kind
 */
export function say(text, kind = "") {
  Object.assign(element("notice"), { textContent: text, className: kind });
}

/** @param {unknown} error */
export const sayError = (error) => say(error instanceof Error ? error.message : String(error), "error");

/** @param {boolean} isUnsaved Whether the page shows a change that is not on disk. */
export function setUnsaved(isUnsaved) {
  unsaved = isUnsaved;
  showStatus();
}

/** Whether nothing is being done, and nothing waits to be saved. */
export const isAtRest = () => !waiting && !unsaved;

/** The status says so until the user next asks for something. */
export function writeFailed() {
  failure = "Not saved";
}

/**
 * Do this after all that was asked for before.
 * @param {() => unknown} action
 */
export function later(action) {
  waiting += 1;
  showStatus();
  queue = queue
    .then(action)
    .then(() => {}, sayError)
    .then(() => {
      waiting -= 1;
      showStatus();
    });
}

/**
 * The same, for what the user asks for.
 * @param {() => unknown} action
 */
export function asked(action) {
  failure = "";
  say("");
  later(action);
}

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
