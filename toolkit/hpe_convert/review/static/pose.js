// The camera has x right, y down and z forward. A head's face looks along its own -z.

/** @import { Edit, Matrix, Pose, Vector } from "./types.js" */

const RADIANS = Math.PI / 180;
const LEAST_EDGE_PX = 4;

/** @type {(a: Vector, b: Vector) => number} */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(a: Matrix, b: Matrix) => Matrix} */
const times = (a, b) =>
  /** @type {Matrix} */ (a.map((row) => [0, 1, 2].map((j) => dot(row, [b[0][j], b[1][j], b[2][j]]))));

/**
 * @param {number} axis
 * @param {number} degrees
 */
function about(axis, degrees) {
  const matrix = /** @type {Matrix} */ ([0, 1, 2].map((i) => [0, 1, 2].map((j) => Number(i === j))));
  const [j, k] = [(axis + 1) % 3, (axis + 2) % 3];
  matrix[j][j] = matrix[k][k] = Math.cos(degrees * RADIANS);
  matrix[k][j] = Math.sin(degrees * RADIANS);
  matrix[j][k] = -matrix[k][j];
  return matrix;
}

/** @param {Pose} pose */
export const rotationOf = ({ angles: [yaw, pitch, roll] }) =>
  times(times(about(0, -pitch), about(1, yaw)), about(2, roll));

/**
 * Of the two solutions, the one with less pitch plus roll, so that yaw covers the full turn.
 * @param {Matrix} rotation
 * @returns {Vector}
 */
function anglesOf(rotation) {
  const pitch = Math.atan2(rotation[1][2], rotation[2][2]) / RADIANS;
  const rest = times(about(0, pitch), rotation);
  const yaw = Math.atan2(rest[0][2], rest[2][2]) / RADIANS;
  const roll = Math.atan2(rest[1][0], rest[1][1]) / RADIANS;
  const opposite = (/** @type {number} */ angle) => (angle > 0 ? angle - 180 : angle + 180);
  if (Math.abs(pitch) + Math.abs(roll) <= 180) return [yaw, pitch, roll];
  return [opposite(-yaw), opposite(pitch), opposite(roll)];
}

// Each of these gives only the part of the pose that it changes.
// Turns are about the camera's axes, so the face follows the pointer at any pose.

/** @type {(pose: Pose, rightDeg: number, downDeg: number) => Edit} */
export const turn = (pose, rightDeg, downDeg) => ({
  angles: anglesOf(times(times(about(1, -rightDeg), about(0, downDeg)), rotationOf(pose))),
});

/** @type {(pose: Pose, clockwiseDeg: number) => Edit} */
export const roll = (pose, clockwiseDeg) => ({ angles: anglesOf(times(about(2, clockwiseDeg), rotationOf(pose))) });

/** @type {(pose: Pose, rightPx: number, downPx: number) => Edit} */
export const move = ({ nose_xy: [x, y] }, rightPx, downPx) => ({ nose_xy: [x + rightPx, y + downPx] });

/** @type {(pose: Pose, percent: number) => Edit} */
export const scale = (pose, percent) => ({ edge_px: Math.max(pose.edge_px * 1.01 ** percent, LEAST_EDGE_PX) });

/**
 * @param {Pose} pose
 * @param {Vector[]} points In edges from the nose tip.
 * @returns {Vector[]} x, y and depth in pixels.
 */
export function project(pose, points) {
  const [across, down, away] = rotationOf(pose);
  const [[x, y], edge] = [pose.nose_xy, pose.edge_px];
  return points.map((point) => [x + edge * dot(across, point), y + edge * dot(down, point), edge * dot(away, point)]);
}
