// The head on the screen, and what has been done to it that is not saved yet.

import { get, post, Refusal } from "./api.js";
import { loadPicture } from "./picture.js";
import { decide } from "./review.js";
import { asked, later, say, setUnsaved } from "./work.js";

/** @import { Edit, Fit, Head, Pose } from "./types.js" */

export const shown = {
  /** As it is saved. Nothing reads it before the first head has come. */
  head: /** @type {Head} */ (/** @type {unknown} */ (null)),
  /** What follows from the draft, as far as the server has said. */
  preview: /** @type {Fit | null} */ (null),
  draft: /** @type {Edit} */ ({}),
  /** Goes up when the screen shows another head, or what someone else decided. */
  epoch: 0,
};

/** Sends `head` when another head or decision is shown, and `draft` for a change that is not saved. */
export const changes = new EventTarget();

export const fit = () => shown.preview ?? shown.head;
const hasDraft = () => Object.keys(shown.draft).length > 0;

/** @returns {Pose} */
export function pose() {
  const { angles, nose_xy, edge_px } = { ...(fit().pose ?? shown.head.start), ...shown.draft };
  return /** @type {Pose} */ ({ angles, nose_xy, edge_px });
}

/**
 * @param {Edit} draft
 * @param {"head" | "draft"} event
 */
function setDraft(draft, event) {
  shown.draft = draft;
  if (!hasDraft()) shown.preview = null;
  setUnsaved(hasDraft());
  changes.dispatchEvent(new Event(event));
}

export const discardDraft = () => setDraft({}, "draft");

/**
 * @param {number} number
 * @param {{unlessEdited?: boolean}} options With it, a draft that was begun meanwhile stays, and may be refused.
 */
export async function showHead(number, { unlessEdited = false } = {}) {
  /** @type {Head} */
  const head = await get(`heads/${number}`);
  if (unlessEdited && hasDraft()) return;
  if (head.picture.row !== shown.head?.picture.row) await loadPicture(head.picture);
  if (head.head !== shown.head?.head || head.revision !== shown.head.revision) shown.epoch += 1;
  shown.head = head;
  setDraft({}, "head");
}

/**
 * Do this in its turn, unless the screen shows something else by then: nothing is decided unseen.
 * @param {() => unknown} action
 */
export function onShownHead(action) {
  const { epoch } = shown;
  asked(() => epoch === shown.epoch && action());
}

let isPreviewing = false;

async function fetchPreview() {
  const { draft, epoch } = shown;
  if (isPreviewing || !hasDraft()) return;
  isPreviewing = true;
  // Saving reports a draft that cannot be fitted.
  const preview = await post(`heads/${shown.head.head}/preview`, draft).catch(() => null);
  isPreviewing = false;
  if (preview && epoch === shown.epoch && hasDraft()) {
    shown.preview = preview;
    changes.dispatchEvent(new Event("draft"));
  }
  if (draft !== shown.draft) await fetchPreview();
}

/**
 * Show a change at once. It stays a draft until `save`.
 * @param {Edit} edit
 */
export function change(edit) {
  const { head, draft } = shown;
  if (head.state === "rejected" && edit.comment === undefined) {
    say("This head is rejected. Accept or reset it before you change it.", "error");
    return;
  }
  const isPose = Boolean(edit.angles ?? edit.nose_xy ?? edit.edge_px);
  const points = edit.points && { points: { ...draft.points, ...edit.points } };
  setDraft({ ...(isPose ? head.start : null), ...draft, ...edit, ...points }, "draft");
  if (points || (isPose && head.thermal)) void fetchPreview();
}

/**
 * After a refusal the screen shows what the file says. After any other failure the draft stays, to be tried again.
 * @param {"accept" | "reject" | "reset" | "edit"} action
 * @param {Edit} edit
 */
async function write(action, edit) {
  try {
    shown.head = (await decide([shown.head], action, edit)).head;
  } catch (error) {
    if (error instanceof Refusal) {
      shown.epoch += 1;
      discardDraft();
      await showHead(shown.head.head);
    }
    throw error;
  }
}

export async function save() {
  const { draft } = shown;
  if (!hasDraft()) return;
  await write("edit", draft);
  setDraft(shown.draft === draft ? {} : shown.draft, "head"); // A drag may have gone on meanwhile.
}

/** Changes that are asked for while one is being written are saved, and undone, as one. */
export const saveSoon = () => later(save);

/** @param {"accept" | "reject" | "reset"} action */
export async function decideShown(action) {
  await save();
  const before = shown.head.head;
  await write(action, {});
  if (shown.head.head !== before) shown.epoch += 1; // An added head is gone, and its neighbour is shown.
  setDraft({}, "head");
}
