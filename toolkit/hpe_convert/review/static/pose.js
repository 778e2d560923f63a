// A pose is {rotation, nose_xy, edge_px}, in the view's pixels. The camera has x right, y down and z forward.

const RADIANS = Math.PI / 180;

const times = (a, b) => a.map((row) => [0, 1, 2].map((j) => row[0] * b[0][j] + row[1] * b[1][j] + row[2] * b[2][j]));

function about(axis, degrees) {
  const matrix = [[1, 0, 0], [0, 1, 0], [0, 0, 1]];
  const [j, k] = [(axis + 1) % 3, (axis + 2) % 3];
  matrix[j][j] = matrix[k][k] = Math.cos(degrees * RADIANS);
  matrix[k][j] = Math.sin(degrees * RADIANS);
  matrix[j][k] = -matrix[k][j];
  return matrix;
}

export const fromAngles = (yaw, pitch, roll) => times(times(about(0, -pitch), about(1, yaw)), about(2, roll));

// Of the two solutions, the one with less pitch plus roll, so that yaw covers the full turn.
export function toAngles(r) {
  const pitch = Math.atan2(r[1][2], r[2][2]) / RADIANS;
  const rest = times(about(0, pitch), r);
  const yaw = Math.atan2(rest[0][2], rest[2][2]) / RADIANS;
  const roll = Math.atan2(rest[1][0], rest[1][1]) / RADIANS;
  const opposite = (angle) => (angle > 0 ? angle - 180 : angle + 180);
  return Math.abs(pitch) + Math.abs(roll) <= 180 ? [yaw, pitch, roll] : [opposite(-yaw), opposite(pitch), opposite(roll)];
}

// Turns are about the camera's axes, so the face follows the pointer at any pose.
const turned = (pose, turn) => ({ ...pose, rotation: times(turn, pose.rotation) });
export const turn = (pose, rightDeg, downDeg) => turned(pose, times(about(1, -rightDeg), about(0, downDeg)));
export const roll = (pose, clockwiseDeg) => turned(pose, about(2, clockwiseDeg));
export const move = (pose, dx, dy) => ({ ...pose, nose_xy: [pose.nose_xy[0] + dx, pose.nose_xy[1] + dy] });
export const scale = (pose, percent) => ({ ...pose, edge_px: Math.max(pose.edge_px * 1.01 ** percent, 10) });

// Points in edges from the nose tip, as x, y and depth in pixels.
export function project({ rotation, nose_xy, edge_px }, points) {
  const origin = [...nose_xy, 0];
  return points.map(([x, y, z]) => rotation.map((row, i) => origin[i] + edge_px * (row[0] * x + row[1] * y + row[2] * z)));
}
