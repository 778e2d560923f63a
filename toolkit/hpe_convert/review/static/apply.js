// Writing a corrected store beside the one under review.

import { post } from "./api.js";
import { button, count, counted, element, onSingleClick } from "./dom.js";
import { showState, store } from "./review.js";
import { save } from "./shown.js";
import { asked } from "./work.js";

const dialog = /** @type {HTMLDialogElement} */ (element("applying"));
/** The version of the corrections file that this page last applied. */
let appliedVersion = -1;

export function showApplying() {
  const { counts, drawn, next_store, applied, version } = store.state;
  const { undecided, ...decided } = counts;
  const parts = Object.entries(decided).flatMap(([state, number]) => (number ? [`${count(number)} ${state}`] : []));
  element("apply-summary").textContent = [
    parts.length ? `${parts.join(", ")}.` : "Nothing is decided yet.",
    undecided ? `${counted(undecided, "undecided head")} will be copied unchanged.` : "",
    drawn ? `${counted(drawn, "added head")} will be marked as ignored, unless you accept them first.` : "",
  ].join(" ");
  const isWritten = Boolean(applied?.path) && version === appliedVersion;
  if (!applied?.running) element("apply-path").textContent = applied && isWritten ? applied.path : next_store;
  const outcome = applied?.problem ? `It was not written: ${applied.problem}` : applied && `Wrote ${applied.path}`;
  Object.assign(element("apply-result"), {
    textContent: applied?.running ? "Writing…" : outcome,
    className: applied?.problem ? "error" : "",
  });
  button("apply-now").disabled = !parts.length || isWritten || Boolean(applied?.running);
}

export function listenToApply() {
  element("file").textContent = store.file;
  element("apply").onclick = () =>
    asked(async () => {
      await save();
      showApplying();
      dialog.showModal();
    });
  onSingleClick("apply-now", () =>
    asked(async () => {
      showState(await post("apply", {}));
      appliedVersion = store.state.version;
      showApplying();
    }),
  );
}
