// Which part of the picture the stage shows. A pixel's centre has whole coordinates.

import { element } from "./dom.js";

/** @import { Head, Point } from "./types.js" */

export const canvas = /** @type {HTMLCanvasElement} */ (element("view"));
const [LEAST_SPAN_PX, MOST_SPAN_PX] = [8, 100_000];
const FACE_EDGES = 1.15;

/** The centre, and the least width and height that are shown, in the picture's pixels. */
const view = { x: 0, y: 0, width: 1, height: 1 };
let isWhole = false;

export const showsWhole = () => isWhole;
/** Of the screen's pixels, for one of the picture's. */
export const zoom = () => Math.min(canvas.clientWidth / view.width, canvas.clientHeight / view.height);

/** @returns {(point: number[]) => Point} */
export function screenMapping() {
  const [factor, x, y] = [zoom(), canvas.clientWidth / 2, canvas.clientHeight / 2];
  return (point) => [x + (point[0] - view.x) * factor, y + (point[1] - view.y) * factor];
}

/**
 * @param {MouseEvent} event
 * @returns {Point}
 */
export function pointOf({ clientX, clientY }) {
  const { x, y, width, height } = canvas.getBoundingClientRect();
  return [view.x + (clientX - x - width / 2) / zoom(), view.y + (clientY - y - height / 2) / zoom()];
}

/**
 * @param {Head} head
 * @param {boolean} whole The whole picture, or else the head.
 */
export function frame(head, whole) {
  isWhole = whole;
  const { thermal, pose, view: around } = head;
  // A canthus is small, and the rest of a thermal head is fitted to nothing.
  const [x, y, side] = thermal && pose ? [...pose.nose_xy, FACE_EDGES * pose.edge_px] : around;
  Object.assign(view, { x, y, width: side, height: side });
  if (!whole) return;
  const [width, height] = head.picture.size_wh;
  const boxes = [head, ...head.picture.others].map((one) => one.box);
  const [left, top, right, bottom] = width
    ? [-0.5, -0.5, width - 0.5, height - 0.5]
    : [Math.min, Math.min, Math.max, Math.max].map((outermost, i) => outermost(...boxes.map((box) => box[i])));
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, width: right - left, height: bottom - top });
}

/**
 * @param {number} factor
 * @param {Point} about This point stays where it is on the screen.
 */
export function zoomBy(factor, [x, y] = [view.x, view.y]) {
  const span = view.width / factor;
  if (factor > 1 ? span < LEAST_SPAN_PX : span > MOST_SPAN_PX) return;
  [view.x, view.y] = [x + (view.x - x) / factor, y + (view.y - y) / factor];
  [view.width, view.height] = [span, view.height / factor];
}

/**
 * Bring a point of the picture to where another is.
 * @param {Point} from
 * @param {Point} to
 */
export function pan(from, to) {
  view.x += from[0] - to[0];
  view.y += from[1] - to[1];
}
