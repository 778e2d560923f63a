// The words beside the stage: which head this is, why it is shown, and what the drawing means.

import { badges, button, count, element, make } from "./dom.js";
import { COLOURS } from "./draw.js";
import { list } from "./review.js";
import { fit, shown } from "./shown.js";
import { tool } from "./stage.js";
import { showsWhole } from "./viewport.js";

/** @import { Neighbour } from "./types.js" */

function legend() {
  const { points, thermal, witness } = fit();
  const isEditing = tool() === "points";
  /** @type {[unknown, string, string, string][]} */
  const entries = [
    [true, "□", COLOURS.front, "The cube's face side. Its back is green."],
    [points.p, "●", COLOURS.p, "The store's landmarks"],
    [points.m, "●", COLOURS.m, "The dataset's manual points"],
    [witness && isEditing, "—", COLOURS.fit, `The face that fits the ${witness?.words} best`],
    [witness?.strays.length && (isEditing || witness.doubted), "○", COLOURS.fit, "A point far from the best face"],
    [thermal, "#", COLOURS.mesh, "This frame's own mesh"],
    [thermal, "●", COLOURS.front, "An inner canthus, in its four regions"],
    [thermal?.visible.includes(false), "○", COLOURS.hiddenCanthus, "A canthus that the face hides"],
    [thermal?.covered.includes(true), "○", COLOURS.coveredCanthus, "A canthus behind glasses"],
    [true, "┄", COLOURS.ignored, "Dashed or hollow: hidden by the head"],
  ];
  return entries
    .filter(([isDrawn]) => isDrawn)
    .map(([, sign, colour, words]) => {
      const swatch = make("span", {}, sign);
      swatch.style.color = colour;
      return make("li", {}, swatch, words);
    });
}

/** @param {Neighbour} other */
function neighbour(other) {
  const words = other.ignore ? `ignored: ${other.note}` : other.state;
  const name = other.id.slice(other.id.lastIndexOf("#"));
  return make("li", {}, make("button", { value: String(other.head) }, `${name}, ${words}`));
}

function showTrack() {
  const { track } = shown.head;
  element("track").hidden = !track;
  if (!track) return;
  const time = track.time_s === null ? "" : `, ${track.time_s} s`;
  Object.assign(element("track-place"), {
    textContent: `Track: ${count(track.at + 1)} of ${count(track.count)}${time}`,
    href: `?${new URLSearchParams({ track: track.name, sort: "time", use: "all" })}`,
  });
  button("earlier").disabled = track.earlier === null;
  button("later").disabled = track.later === null;
}

/** What a draft or a tool can change. */
export function showFit() {
  const { witness, thermal } = fit();
  const fitted = thermal?.nme == null ? "" : `The mesh misses the landmarks by ${thermal.nme}% of the face's size.`;
  Object.assign(element("witness"), {
    textContent: witness?.text ?? fitted,
    className: witness?.doubted ? "doubted" : "",
  });
  button("suggest").disabled = !witness?.usable || shown.head.state === "rejected";
  element("legend").replaceChildren(...legend());
  element("whole").classList.toggle("primary", showsWhole());
}

export function showPanel() {
  const { head } = shown;
  const place = list.heads.indexOf(head.head);
  element("place").textContent = place < 0 ? "not in the list" : `${count(place + 1)} of ${count(list.heads.length)}`;
  element("id").textContent = head.id;
  element("marks").replaceChildren(
    ...badges([head.state, head.flags.length > 0 && "flagged", head.ignore && "ignored"]),
  );
  element("why").replaceChildren(...head.why.map((text) => make("p", {}, text)));
  element("note").textContent = head.note && !head.ignore ? `The store's note: ${head.note}` : "";
  element("ignore-word").textContent = head.ignore ? "Make usable" : "Ignore";
  button("ignore").disabled = head.state === "rejected";
  button("reset").disabled = head.state === "undecided";
  element("others").replaceChildren(...head.picture.others.map(neighbour));
  element("others-title").hidden = !head.picture.others.length;
  showTrack();
  showFit();
}
