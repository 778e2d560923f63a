// Overlays. What the head itself would hide is drawn faint, and dashed or hollow.

import { dot, project, rotationOf } from "./pose.js";

/** @import { Box, Point, Pose, Shapes, Thermal, Vector } from "./types.js" */

/** @type {Record<string, string>} */
export const COLOURS = {
  front: "#ff5252",
  side: "#3cbeff",
  back: "#5ae66e",
  p: "#ffffff",
  m: "#ffeb3c",
  fit: "#ffa040",
  ignored: "#b8bec8",
  mesh: "#1e96e6",
  hiddenCanthus: "#ff5aff",
  coveredCanthus: "#27e0ff",
};
const RINGS = ["#e61414", "#ff6e00", "#aac800", "#14be28"];
const SHADES = Array.from({ length: 33 }, (_, level) => `hsl(195 45% ${14 + 2.4 * level}%)`);
// Runs of the 68 landmarks. The last three, the eyes and the lips, are closed.
const FEATURES = [
  [17, 21],
  [22, 26],
  [27, 30],
  [31, 35],
  [36, 41],
  [42, 47],
  [48, 59],
];
const HEAD_CENTRE_EDGES = 0.5; // Behind the nose tip.
const layer = document.createElement("canvas");

/** Draws at positions in an image, with widths and radii in the screen's pixels. */
export class Pen {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(point: number[]) => Point} toScreen
   */
  constructor(context, toScreen) {
    this.context = context;
    this.toScreen = toScreen;
  }

  /**
   * @param {number[][]} points
   * @param {string} colour
   * @param {{width?: number, closed?: boolean, hidden?: boolean}} style
   */
  line(points, colour, { width = 1.5, closed = false, hidden = false } = {}) {
    const { context } = this;
    context.save();
    context.beginPath();
    for (const point of points) context.lineTo(...this.toScreen(point));
    if (closed) context.closePath();
    Object.assign(context, { strokeStyle: colour, lineWidth: hidden ? 1 : width, lineJoin: "round" });
    context.globalAlpha *= hidden ? 0.6 : 1;
    context.setLineDash(hidden ? [3, 4] : []);
    context.stroke();
    context.restore();
  }

  /**
   * @param {number[]} point
   * @param {string} colour
   * @param {number} radius
   * @param {"solid" | "hidden" | "ring"} kind
   */
  dot(point, colour, radius, kind = "solid") {
    const { context } = this;
    context.save();
    context.beginPath();
    context.arc(...this.toScreen(point), radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colour, strokeStyle: kind === "solid" ? "#0009" : colour });
    context.lineWidth = kind === "hidden" ? 0.8 : 2;
    context.globalAlpha *= kind === "hidden" ? 0.4 : 1;
    context.stroke();
    if (kind === "solid") context.fill();
    context.restore();
  }

  /**
   * @param {Box} box
   * @param {string} colour
   * @param {string} [label]
   */
  box([x1, y1, x2, y2], colour, label) {
    const corners = [x1, x2, x2, x1].map((x, i) => [x, i < 2 ? y1 : y2]);
    this.line(corners, colour, { closed: true, width: 1.2 });
    if (!label) return;
    const { context } = this;
    const [x, y] = this.toScreen([x1, y1]);
    context.font = "12px system-ui, sans-serif";
    context.fillStyle = "#000b";
    context.fillRect(x, y - 18, context.measureText(label).width + 8, 18);
    context.fillStyle = colour;
    context.fillText(label, x + 4, y - 5);
  }
}

/**
 * An edge is hidden when both of its faces look away.
 * @param {Pen} pen
 * @param {Vector[]} cube
 * @param {Pose} pose
 * @param {{width?: number, colour?: string}} style
 */
export function drawCube(pen, cube, pose, { width = 1.5, colour } = {}) {
  const corners = project(pose, cube);
  const [x, y, z] = rotationOf(pose)[2];
  const [top, right, bottom, left, front, back] = [-y, x, y, -x, -z, z].map((away) => away < -1e-3);
  const sides = [top, right, bottom, left];
  const edges = sides.flatMap((side, i) => [
    { ends: [i + 4, ((i + 1) % 4) + 4], shows: side || back, face: "back" },
    { ends: [i, i + 4], shows: side || sides[(i + 3) % 4], face: "side" },
    { ends: [i, (i + 1) % 4], shows: side || front, face: "front" },
  ]);
  for (const { ends, shows, face } of edges.sort((a, b) => Number(a.shows) - Number(b.shows))) {
    const isBold = (face === "front" && front) || (face === "back" && back);
    const line = ends.map((end) => corners[end]);
    pen.line(line, colour ?? COLOURS[face], { width: isBold ? 1.8 * width : width, hidden: !shows });
  }
  pen.dot(pose.nose_xy, colour ?? COLOURS.front, 2.2 * width, z > -0.25 ? "solid" : "hidden");
}

/**
 * Which of the 68 landmarks lie on the far side of a head at this pose.
 * @param {Shapes} shapes
 * @param {Pose} pose
 */
export function hiddenLandmarks(shapes, pose) {
  const away = rotationOf(pose)[2];
  return shapes.landmarks.map(([x, y, z]) => {
    /** @type {Vector} */
    const outward = [x, y, z - HEAD_CENTRE_EDGES];
    return dot(away, outward) > 0.2 * Math.hypot(...outward);
  });
}

/**
 * Brows, nose, eyes and lips.
 * @param {Pen} pen
 * @param {number[][]} landmarks
 * @param {boolean[]} hidden
 * @param {string} colour
 */
export function drawFeatures(pen, landmarks, hidden, colour) {
  for (const [number, [first, last]] of FEATURES.entries()) {
    const style = { closed: number > 3, hidden: hidden.slice(first, last + 1).every(Boolean) };
    pen.line(landmarks.slice(first, last + 1), colour, style);
  }
}

/**
 * Far triangles first, on a layer of their own, so that only the nearest surface shows through.
 * @param {Pen} pen
 * @param {Shapes} shapes
 * @param {Pose} pose
 */
export function drawHead(pen, shapes, pose) {
  const vertices = project(pose, shapes.vertices);
  const facing = [];
  for (const triangle of shapes.triangles) {
    const corners = triangle.map((index) => vertices[index]);
    const [a, b, c] = corners;
    const [u, v] = [b, c].map((corner) => [corner[0] - a[0], corner[1] - a[1], corner[2] - a[2]]);
    const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
    if (normal[2] < 0) facing.push({ corners, depth: a[2] + b[2] + c[2], light: -normal[2] / Math.hypot(...normal) });
  }
  const { context } = pen;
  [layer.width, layer.height] = [context.canvas.clientWidth, context.canvas.clientHeight];
  const paint = /** @type {CanvasRenderingContext2D} */ (layer.getContext("2d", { willReadFrequently: true }));
  for (const { corners, light } of facing.sort((first, second) => second.depth - first.depth)) {
    paint.fillStyle = SHADES[Math.round(32 * light * light)];
    paint.beginPath();
    for (const corner of corners) paint.lineTo(...pen.toScreen(corner));
    paint.fill();
  }
  context.globalAlpha = 0.4;
  context.drawImage(layer, 0, 0);
  context.globalAlpha = 1;
  const hidden = hiddenLandmarks(shapes, pose);
  if (!hidden.slice(17).every(Boolean)) drawFeatures(pen, project(pose, shapes.landmarks), hidden, "#27e0ff");
}

/**
 * The visible part of a thermal frame's own mesh.
 * @param {Pen} pen
 * @param {Thermal} thermal
 */
export function drawMesh({ context, toScreen }, thermal) {
  context.beginPath();
  for (const [x1, y1, x2, y2] of thermal.lines) {
    context.moveTo(...toScreen([x1, y1]));
    context.lineTo(...toScreen([x2, y2]));
  }
  Object.assign(context, { strokeStyle: `${COLOURS.mesh}66`, lineWidth: 0.8 });
  context.stroke();
}

/**
 * @param {Pen} pen
 * @param {Thermal} thermal
 */
export function drawCanthi(pen, { canthi, visible, covered, hulls }) {
  for (const [side, canthus] of canthi.entries()) {
    const isSeen = visible[side] && !covered[side];
    const unseen = visible[side] ? COLOURS.coveredCanthus : COLOURS.hiddenCanthus;
    for (const [ring, corners] of (isSeen ? hulls[side] : hulls[side].slice(-1)).entries()) {
      pen.line(corners, isSeen ? RINGS[ring] : unseen, { closed: true, hidden: !isSeen });
    }
    pen.dot(canthus, isSeen ? COLOURS.front : unseen, 3.5, isSeen ? "solid" : "ring");
  }
}
