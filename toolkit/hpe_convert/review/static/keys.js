// Keys go to the view, unless a field, a dialog or a focused control has a use for them.

/**
 * A held key repeats only what is in `repeating`, so holding Enter decides on one head.
 * @typedef {Record<"once" | "repeating", Record<string, (event: KeyboardEvent) => void>>} Keys
 */

const TYPED_IN = "input:not([type=checkbox], [type=radio], [type=range]), select, dialog, dialog *";

/**
 * @param {Element} target
 * @param {string} key
 */
function isForControl(target, key) {
  if (target.matches(TYPED_IN)) return true;
  if (key === "enter") return target.matches("button");
  return key.startsWith("arrow") && target.matches("[type=radio], [type=range]");
}

/** @param {() => Keys[]} keysInUse */
export function listenToKeys(keysInUse) {
  document.onkeydown = (event) => {
    const [key, target] = [event.key.toLowerCase(), /** @type {Element} */ (event.target)];
    if (event.repeat && key === "enter") event.preventDefault(); // It would click a focused button again.
    if (isForControl(target, key) || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
    for (const { once, repeating } of keysInUse()) {
      if (!Object.hasOwn(once, key) && !Object.hasOwn(repeating, key)) continue;
      event.preventDefault();
      (event.repeat ? repeating[key] : (once[key] ?? repeating[key]))?.(event);
      return;
    }
  };
  // After a click the keys belong to the view again, and not to the control that was clicked.
  document.onclick = ({ detail, target }) => {
    if (!detail || !(target instanceof Element) || target.closest("dialog")) return;
    target.closest("button")?.blur();
    if (target instanceof HTMLInputElement && !target.matches(TYPED_IN)) target.blur();
  };
}
