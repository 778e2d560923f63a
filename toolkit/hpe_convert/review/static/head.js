// One head at a time: going from head to head, and all that can be decided about one.

import * as address from "./address.js";
import { element, input, onSingleClick } from "./dom.js";
import { listenToFields, showFields } from "./fields.js";
import { showFit, showPanel } from "./panel.js";
import { listenToContrast } from "./picture.js";
import { listenToPointer } from "./pointer.js";
import { move, roll, scale, turn } from "./pose.js";
import { list, undecidedAfter, whatNext, write } from "./review.js";
import { change, changes, decideShown, fit, onShownHead, pose, save, saveSoon, showHead, shown } from "./shown.js";
import { loadShapes, redraw, tool } from "./stage.js";
import { canvas, frame, showsWhole, zoom, zoomBy } from "./viewport.js";
import { asked, say } from "./work.js";

/** @import { Box, Edit, Pose } from "./types.js" */

const TOOLS = [...element("tools").querySelectorAll("input")];
const ZOOM_STEP = 1.5;

/** In the list, of the last listed head that was shown. A neighbour or a track may lead off the list. */
let place = -1;

/** @param {string} name */
function chooseTool(name) {
  const wanted = TOOLS.find((one) => one.value === name && !one.disabled);
  if (wanted) wanted.checked = true;
  showFit();
  redraw();
}

/** @param {number} number */
export async function openHead(number) {
  await save();
  await loadShapes();
  const before = shown.head;
  await showHead(number);
  const { head } = shown;
  const isSameView = showsWhole() ? head.picture.row === before?.picture.row : head.head === before?.head;
  const wasShown = document.body.dataset.view === "head";
  if (!(isSameView && wasShown)) frame(head, wasShown && showsWhole());
  address.change({ head: String(head.head) }, { step: !address.part("head") });
  if (list.heads.includes(head.head)) place = list.heads.indexOf(head.head);
  else if (!wasShown) place = -1;
  document.body.dataset.view = "head";
  showFit();
}

/** @param {1 | -1} step */
async function goOn(step) {
  const isListed = list.heads[place] === shown.head.head;
  const number = list.heads[step < 0 && !isListed ? place : place + step];
  if (number !== undefined) return openHead(number);
  await save();
  say(step < 0 ? "This is the first head of the list." : `That was the last head of the list. ${whatNext()}`);
}

/** @param {number} after A place in the list. */
export async function openUndecided(after) {
  await save();
  const number = await undecidedAfter(after);
  if (number === undefined) say(`No ${after < 0 ? "" : "other "}head of this list is undecided. ${whatNext()}`);
  else await openHead(number);
}

/** @param {"accept" | "reject"} action */
async function decideAndGoOn(action) {
  const isListed = list.heads[place] === shown.head.head;
  await decideShown(action);
  if (isListed) await goOn(1);
}

/** @param {Box} box */
async function addHead(box) {
  await save();
  const { added, origin } = await write(`heads/${shown.head.head}/neighbours`, { box });
  await openHead(added);
  chooseTool("turn");
  say(`${origin} Turn it to fit, then accept it: until then it is ignored.`);
}

/** @param {() => Edit | null | undefined} edit */
function edited(edit) {
  onShownHead(() => {
    const wanted = edit();
    if (wanted) change(wanted);
  });
  saveSoon();
}

/** @param {"earlier" | "later"} way */
function alongTrack(way) {
  const number = shown.head.track?.[way];
  return typeof number === "number" && openHead(number);
}

/** @param {() => void} changeView */
const viewed = (changeView) => () => {
  changeView();
  showFit();
  redraw();
};

/** By the ids of their buttons. */
const DECISIONS = {
  accept: () => onShownHead(() => decideAndGoOn("accept")),
  reject: () => onShownHead(() => decideAndGoOn("reject")),
  reset: () => onShownHead(() => decideShown("reset")),
  ignore: () => edited(() => ({ ignore: !(shown.draft.ignore ?? shown.head.ignore) })),
  suggest: () => edited(() => (fit().witness?.usable ? fit().witness?.pose : null)),
};
const MOVES = {
  previous: () => asked(() => goOn(-1)),
  next: () => asked(() => goOn(1)),
  undecided: () => asked(() => openUndecided(place)),
  earlier: () => asked(() => alongTrack("earlier")),
  later: () => asked(() => alongTrack("later")),
  whole: viewed(() => frame(shown.head, !showsWhole())),
  "zoom-in": viewed(() => zoomBy(ZOOM_STEP)),
  "zoom-out": viewed(() => zoomBy(1 / ZOOM_STEP)),
};

/** @type {Record<string, (from: Pose, step: number) => Edit>} */
const NUDGES = {
  arrowleft: (from, step) => turn(from, -step, 0),
  arrowright: (from, step) => turn(from, step, 0),
  arrowup: (from, step) => turn(from, 0, -step),
  arrowdown: (from, step) => turn(from, 0, step),
  q: (from, step) => roll(from, -step),
  e: (from, step) => roll(from, step),
  a: (from, step) => move(from, (-2 * step) / zoom(), 0),
  d: (from, step) => move(from, (2 * step) / zoom(), 0),
  w: (from, step) => move(from, 0, (-2 * step) / zoom()),
  s: (from, step) => move(from, 0, (2 * step) / zoom()),
  "+": scale,
  "=": scale,
  "-": (from, step) => scale(from, -step),
  _: (from, step) => scale(from, -step),
};

/** @type {import("./keys.js").Keys} */
export const HEAD_KEYS = {
  once: {
    enter: DECISIONS.accept,
    x: DECISIONS.reject,
    r: DECISIONS.reset,
    i: DECISIONS.ignore,
    f: DECISIONS.suggest,
    v: MOVES.whole,
    h: () => input("show-head").click(),
    ...Object.fromEntries(TOOLS.map(({ value }, i) => [i + 1, () => chooseTool(value)])),
  },
  repeating: {
    p: MOVES.previous,
    n: MOVES.next,
    u: MOVES.undecided,
    ",": MOVES.earlier,
    ".": MOVES.later,
    ...Object.fromEntries(
      Object.entries(NUDGES).map(([key, nudge]) => [
        key,
        (/** @type {KeyboardEvent} */ event) => edited(() => nudge(pose(), event.shiftKey ? 5 : 1)),
      ]),
    ),
  },
};

function offerTools() {
  const { points, picture } = shown.head;
  const [forPoints, forAdding] = ["points", "add"].map((name) => TOOLS.filter((one) => one.value === name)[0]);
  Object.assign(forPoints, { disabled: !Object.keys(points).length });
  Object.assign(forAdding, { disabled: picture.is_crop, title: picture.is_crop ? "A crop holds one head." : "" });
  // Never one that edits in its place: the next drag is still meant for the old tool.
  if (TOOLS.some((one) => one.disabled && one.value === tool())) chooseTool("pan");
}

export function listenToHead() {
  for (const [id, action] of Object.entries(DECISIONS)) onSingleClick(id, action);
  for (const [id, action] of Object.entries(MOVES)) element(id).onclick = action;
  /** @param {number} head */
  const onHead = (head) => asked(() => openHead(head));
  element("others").onclick = ({ target }) => target instanceof HTMLButtonElement && onHead(Number(target.value));
  element("tools").onchange = () => chooseTool(tool());
  element("layers").onchange = redraw;
  listenToPointer({ onBox: (box) => onShownHead(() => addHead(box)), onHead });
  listenToFields();
  listenToContrast(redraw);
  for (const follow of [offerTools, showPanel, showFields, redraw]) changes.addEventListener("head", follow);
  for (const follow of [showFit, showFields, redraw]) changes.addEventListener("draft", follow);
  new ResizeObserver(redraw).observe(canvas);
}
