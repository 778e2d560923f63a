// Starts the page, shows the view that the address names, and keeps it in step with the corrections file.

import * as address from "./address.js";
import { get } from "./api.js";
import { listenToApply, showApplying } from "./apply.js";
import { listenToCoverage } from "./coverage.js";
import { element, input, onSingleClick } from "./dom.js";
import { fetchChoices, listenToFilters } from "./filters.js";
import { decideSelected, hasSelection, listenToGrid, PAGE_HEADS, page, selectPage, showGrid } from "./grid.js";
import { HEAD_KEYS, listenToHead, openHead, openUndecided } from "./head.js";
import { listenToKeys } from "./keys.js";
import { fetchList, list, showState, showWarnings, store, undoStep } from "./review.js";
import { save, showHead, shown } from "./shown.js";
import { asked, isAtRest, later, say, sayError } from "./work.js";

/** @import { State } from "./types.js" */

const WATCH_MS = 1000;

const showsHead = () => document.body.dataset.view === "head";

async function showAddress() {
  await save();
  await fetchList();
  const head = address.part("head");
  if (!head) return showGrid();
  await openHead(Number(head)).catch(async (error) => {
    address.change({ head: "" });
    await showGrid();
    throw error;
  });
}

/** The page of the grid that the shown head is on. */
async function backToGrid() {
  if (!showsHead()) return;
  await save();
  await fetchList();
  const pageNumber = Math.floor(list.heads.indexOf(shown.head.head) / PAGE_HEADS) + 1;
  address.change({ head: "", page: pageNumber > 1 ? String(pageNumber) : "" }, { step: true });
  await showGrid();
}

/** @param {Record<string, string>} parts */
function filter(parts) {
  address.change({ ...parts, page: "" });
  const { search } = location;
  asked(() => search === location.search && showAddress()); // Typing asks faster than lists come.
}

/** @param {1 | -1} step */
const turnPage = (step) => () =>
  asked(async () => {
    address.change({ page: String(page() + step) });
    address.change({ page: page() > 1 ? String(page()) : "" });
    await showGrid();
    element("grid").scrollTop = 0;
  });

async function undo() {
  await save();
  const refresh = () => (showsHead() ? showHead(shown.head.head) : showGrid());
  const heads = await undoStep().catch(async (error) => {
    await refresh();
    throw error;
  });
  await (showsHead() && heads.length === 1 ? openHead(heads[0]) : refresh());
  if (heads.length > 1) say(`Took back the decisions on ${heads.length} heads.`);
}

/** @param {string} id */
async function find(id) {
  /** @type {number | null} */
  const head = await get("find", { id });
  if (head !== null) return openHead(head);
  await save();
  address.change({ ...address.withoutFilters(), head: "", page: "", id, use: "all" }, { step: true });
  await showAddress();
  say(`No head has the id “${id}”.${list.heads.length ? " The ids of these hold it." : ""}`);
}

/** @param {State} state */
async function follow(state) {
  const isChanged = state.version !== store.state.version;
  const isChecked = store.state.checking && !state.checking;
  showState(state);
  showApplying();
  if (!isChanged && !isChecked) return;
  later(async () => {
    if (isChecked) await fetchChoices();
    // A list that someone is working through keeps its order.
    const isInUse = showsHead() || hasSelection();
    if (!isInUse) await fetchList();
    else if (isChecked) say("The labels are checked. Open the dataset again to have the worst first.");
    await (showsHead() ? showHead(shown.head.head, { unlessEdited: true }) : showGrid());
  });
}

/** Others may write the file too: a spreadsheet, another tab or another editor. */
async function watch() {
  const before = store.state;
  try {
    const state = await get("state");
    if (isAtRest() && before === store.state) await follow(state);
  } catch (error) {
    showWarnings([/** @type {Error} */ (error).message]);
  }
  setTimeout(watch, store.state.applied?.running || store.state.checking ? WATCH_MS / 4 : WATCH_MS);
}

const ACTIONS = {
  undo: () => asked(undo),
  "to-grid": () => asked(backToGrid),
  begin: () => asked(() => openUndecided(-1)),
  "select-page": selectPage,
  "page-back": turnPage(-1),
  "page-on": turnPage(1),
  "accept-selected": () => asked(decideSelected("accept")),
  "reject-selected": () => asked(decideSelected("reject")),
  help: () => /** @type {HTMLDialogElement} */ (element("keys")).showModal(),
};
const SHARED_KEYS = { once: { z: ACTIONS.undo, g: ACTIONS["to-grid"], "?": ACTIONS.help }, repeating: {} };
const GRID_KEYS = {
  once: { enter: ACTIONS["accept-selected"], x: ACTIONS["reject-selected"], a: selectPage, u: ACTIONS.begin },
  repeating: { p: ACTIONS["page-back"], n: ACTIONS["page-on"] },
};

function listen() {
  for (const [id, action] of Object.entries(ACTIONS)) {
    if (id.endsWith("-selected")) onSingleClick(id, action);
    else element(id).onclick = action;
  }
  // Only Enter goes to an id. Leaving or clearing the box must not change the head under a click.
  element("search").onsubmit = (event) => {
    event.preventDefault();
    const id = input("find").value.trim();
    input("find").blur();
    if (id) asked(() => find(id));
  };
  addEventListener("popstate", () => asked(showAddress));
  listenToKeys(() => [SHARED_KEYS, showsHead() ? HEAD_KEYS : GRID_KEYS]);
  listenToGrid((head) => asked(() => openHead(head)));
  listenToFilters(filter);
  listenToCoverage(filter);
  listenToHead();
  listenToApply();
}

document.title = `Review ${store.name}`;
element("name").textContent = store.name;
showState(store.state);
listen();
later(showAddress);
// The first `watch` starts the check of a large store, which would slow the first thumbnails.
later(() => {
  setTimeout(() => Promise.all([fetchChoices().catch(sayError), watch()]), store.state.checking ? WATCH_MS / 2 : 0);
});
