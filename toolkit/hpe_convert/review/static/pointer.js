// What the mouse, a pen or a finger does on the stage. The wheel only zooms, so scrolling never changes a label.

import { move, roll, scale, turn } from "./pose.js";
import { change, pose, saveSoon, shown } from "./shown.js";
import { handles, redraw, showBox, tool } from "./stage.js";
import { canvas, pan, pointOf, zoom, zoomBy } from "./viewport.js";
import { say } from "./work.js";

/** @import { Box, Edit, Point, Pose } from "./types.js" */
/** @typedef {{onBox: (box: Box) => void, onHead: (head: number) => void}} Listeners */
/** @typedef {{to: (point: Point) => void, end?: (point: Point) => void}} Gesture */

const SLIP_PX = 4; // A click that slips so far is no correction.
const REACH_PX = 16;
const DEGREES_PER_PX = 0.2;

/**
 * The distances are in the screen's pixels.
 * @type {Record<string, (from: Pose, rightPx: number, downPx: number) => Edit>}
 */
const POSE_DRAGS = {
  turn: (from, rightPx, downPx) => turn(from, DEGREES_PER_PX * rightPx, DEGREES_PER_PX * downPx),
  roll: (from, rightPx) => roll(from, DEGREES_PER_PX * rightPx),
  move: (from, rightPx, downPx) => move(from, rightPx / zoom(), downPx / zoom()),
  scale: (from, rightPx, downPx) => scale(from, (rightPx - downPx) / 5),
};

/** @type {(a: Point, b: Point) => number} */
const apartPx = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) * zoom();
/** @type {(a: Point, b: Point) => Box} */
const boxOf = ([ax, ay], [bx, by]) => [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)];

/**
 * @param {string} name The tool.
 * @param {Point} start
 * @param {Listeners["onBox"]} onBox
 * @returns {Gesture}
 */
function gestureOf(name, start, onBox) {
  if (name === "add") {
    return { to: (point) => showBox(boxOf(start, point)), end: (point) => onBox(boxOf(start, point)) };
  }
  if (name in POSE_DRAGS) {
    const from = pose();
    return { to: ([x, y]) => change(POSE_DRAGS[name](from, (x - start[0]) * zoom(), (y - start[1]) * zoom())) };
  }
  const [nearest] = handles().sort((a, b) => apartPx(a.xy, start) - apartPx(b.xy, start));
  if (name === "points" && nearest && apartPx(nearest.xy, start) <= REACH_PX) {
    const [dx, dy] = [nearest.xy[0] - start[0], nearest.xy[1] - start[1]];
    return { to: ([x, y]) => change({ points: { [nearest.name]: [x + dx, y + dy] } }) };
  }
  return { to: (point) => pan(start, point) };
}

/**
 * Of the heads whose boxes hold a point, the one whose centre is nearest.
 * @param {Point} point
 */
function headAt([x, y]) {
  const around = [shown.head, ...shown.head.picture.others].filter(
    ({ box: [x1, y1, x2, y2] }) => x1 <= x && x <= x2 && y1 <= y && y <= y2,
  );
  /** @type {(box: Box) => number} */
  const distance = ([x1, y1, x2, y2]) => apartPx([(x1 + x2) / 2, (y1 + y2) / 2], [x, y]);
  return around.sort((a, b) => distance(a.box) - distance(b.box)).at(0)?.head;
}

/** @param {Listeners} listeners */
export function listenToPointer({ onBox, onHead }) {
  /** @type {{gesture: Gesture, start: Point, pointer: number, epoch: number, hasBegun: boolean} | null} */
  let drag = null;
  /** @param {PointerEvent} event */
  const dragOf = (event) => (drag?.pointer === event.pointerId && drag.epoch === shown.epoch ? drag : null);

  canvas.onpointerdown = (event) => {
    if (!event.isPrimary) return;
    const name = event.button ? "pan" : event.shiftKey ? "move" : event.altKey ? "roll" : tool();
    const start = pointOf(event);
    const gesture = gestureOf(name, start, onBox);
    drag = { gesture, start, pointer: event.pointerId, epoch: shown.epoch, hasBegun: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const own = dragOf(event);
    if (!own || !(own.hasBegun || apartPx(own.start, pointOf(event)) > SLIP_PX)) return;
    if (!own.hasBegun) say("");
    own.hasBegun = true;
    own.gesture.to(pointOf(event));
    redraw();
  };
  canvas.onpointerup = (event) => {
    const own = dragOf(event);
    if (!own) return;
    const clicked = own.hasBegun || event.button ? undefined : headAt(own.start);
    if (own.hasBegun) own.gesture.end?.(pointOf(event));
    if (clicked !== undefined && clicked !== shown.head.head) onHead(clicked);
    drag = null;
    saveSoon();
  };
  canvas.onlostpointercapture = (event) => {
    showBox(null);
    if (drag?.pointer !== event.pointerId) return;
    drag = null;
    saveSoon();
  };
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    if (drag) return;
    zoomBy(1.002 ** -Math.max(Math.min(event.deltaY, 120), -120), pointOf(event));
    redraw();
  };
}
