// The typed angles and the comment. What is typed shows at once, and is saved on leaving the field.

import { input } from "./dom.js";
import { change, discardDraft, pose, saveSoon, shown } from "./shown.js";

/** @import { Vector } from "./types.js" */

const angleFields = ["yaw", "pitch", "roll"].map(input);
const comment = input("comment");
let filledEpoch = -1;

/** A field that is being typed in is left alone, unless it no longer is about what the screen shows. */
export function showFields() {
  const typedIn = filledEpoch === shown.epoch ? document.activeElement : null;
  filledEpoch = shown.epoch;
  const isPosed = Boolean(shown.head.pose ?? shown.draft.angles);
  for (const [i, field] of angleFields.entries()) {
    field.disabled = shown.head.state === "rejected";
    if (field !== typedIn) field.value = isPosed ? String(Math.round(10 * pose().angles[i]) / 10) : "";
  }
  if (comment !== typedIn) comment.value = shown.draft.comment ?? shown.head.comment;
}

export function listenToFields() {
  for (const [i, field] of angleFields.entries()) {
    field.oninput = () => {
      // The other two stay as they are, so the three are saved as they read, whatever other angles mean the same.
      const saved = /** @type {Vector} */ ((shown.head.pose ?? shown.head.start)?.angles);
      const typed = field.valueAsNumber;
      const angles = /** @type {Vector} */ (pose().angles.with(i, Number.isFinite(typed) ? typed : saved[i]));
      // A field that was emptied is no decision.
      const isAsSaved = !Number.isFinite(typed) && angles.every((angle, axis) => angle === saved[axis]);
      if (isAsSaved) discardDraft();
      else change({ angles });
    };
    field.onchange = saveSoon;
  }
  comment.oninput = () => change({ comment: comment.value });
  for (const field of [...angleFields, comment]) {
    field.onblur = () => {
      showFields();
      saveSoon();
    };
    field.onkeydown = ({ key }) => {
      if (key === "Escape") discardDraft();
      if (key === "Escape" || key === "Enter") field.blur();
    };
  }
}
