import { project } from "./pose.js";

// Runs of the 68 landmarks. The eyes and the lips are closed.
const FEATURES = [[17, 21], [22, 26], [27, 30], [31, 35], [36, 41, true], [42, 47, true], [48, 59, true]];
const POINT_STYLES = { landmarks: ["#fff", 2], manual: ["#ffeb3c", 3.5] };
const SHADES = Array.from({ length: 33 }, (_, level) => `hsl(195 45% ${14 + 2.4 * level}%)`);
const layer = document.createElement("canvas");

function trace(context, points, closed) {
  context.beginPath();
  points.forEach(([x, y]) => context.lineTo(x, y));
  if (closed) context.closePath();
}

function stroke(context, points, colour, width, closed = false) {
  trace(context, points, closed);
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.stroke();
}

function dot(context, [x, y], colour, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: colour, strokeStyle: "#0009", lineWidth: 2 });
  context.stroke();
  context.fill();
}

// Far triangles first, on a layer of their own, so that only the nearest surface shows through.
function drawHead(context, store, pose) {
  const vertices = project(pose, store.vertices);
  const facing = [];
  for (const triangle of store.triangles) {
    const corners = triangle.map((index) => vertices[index]);
    const [a, b, c] = corners;
    const [u, v] = [b, c].map((corner) => [corner[0] - a[0], corner[1] - a[1], corner[2] - a[2]]);
    const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
    if (normal[2] < 0) facing.push({ corners, depth: a[2] + b[2] + c[2], light: -normal[2] / Math.hypot(...normal) });
  }
  layer.width = layer.height = store.view_px;
  const paint = layer.getContext("2d");
  for (const { corners, light } of facing.sort((first, second) => second.depth - first.depth)) {
    paint.fillStyle = SHADES[Math.round(32 * light * light)];
    trace(paint, corners, true);
    paint.fill();
  }
  context.globalAlpha = 0.45;
  context.drawImage(layer, 0, 0);
  context.globalAlpha = pose.rotation[2][2] > -0.2 ? 1 : 0.25;
  const landmarks = project(pose, store.landmarks);
  for (const [first, last, closed] of FEATURES) stroke(context, landmarks.slice(first, last + 1), "#27e0ff", 1.5, closed);
  context.globalAlpha = 1;
}

function drawCube(context, store, pose) {
  const corners = project(pose, store.cube);
  stroke(context, corners.slice(4), "#5ae66e", 1.5, true);
  for (let i = 0; i < 4; i++) stroke(context, [corners[i], corners[i + 4]], "#3cbeff", 1.5);
  stroke(context, corners.slice(0, 4), "#ff4646", 3, true);
  dot(context, pose.nose_xy, "#ff4646", 4);
}

export function draw(canvas, store, head, image, layers) {
  canvas.width = canvas.height = Math.round(store.view_px * Math.max(devicePixelRatio, 1));
  const context = canvas.getContext("2d");
  context.scale(canvas.width / store.view_px, canvas.width / store.view_px);
  context.drawImage(image, 0, 0);
  context.translate(0.5, 0.5); // Labels count from the centre of a pixel, and a canvas from its corner.
  if (layers.has("head")) drawHead(context, store, head.pose);
  if (layers.has("cube")) drawCube(context, store, head.pose);
  for (const [name, points] of layers.has("points") ? Object.entries(head.points) : []) {
    for (const point of points) if (point[0] !== null) dot(context, point, ...POINT_STYLES[name]);
  }
}
