// Draws the shown head over its picture.

import { get } from "./api.js";
import { contextOf, element, input } from "./dom.js";
import { COLOURS, drawCanthi, drawCube, drawFeatures, drawHead, drawMesh, hiddenLandmarks, Pen } from "./draw.js";
import { picture } from "./picture.js";
import { store } from "./review.js";
import { fit, pose, shown } from "./shown.js";
import { canvas, screenMapping, showsWhole, zoom } from "./viewport.js";

/** @import { Box, Point, Shapes } from "./types.js" */

const CANTHI = ["p39", "p42"];
const POINTS_FROM_EDGE_PX = 90; // On a smaller head they would hide the face.
const SHARP_FROM_ZOOM = 12; // Single pixels matter when a canthus is placed.

/** @type {Shapes} */
let shapes;
/** @type {Box | null} */
let drawnBox = null;
let frameRequest = 0;

export async function loadShapes() {
  shapes ??= await get("shapes");
}

export const tool = () => /** @type {HTMLInputElement} */ (element("tools").querySelector(":checked")).value;
/** @param {string} layer */
const shows = (layer) => input(`show-${layer}`).checked;

/**
 * The points that can be dragged. A canthus stands for its landmark, which the mesh is then fitted through.
 * @returns {{name: string, xy: Point}[]}
 */
export function handles({ withCanthi = true } = {}) {
  const { points, thermal } = fit();
  const canthi = withCanthi && thermal ? thermal.canthi.map((xy, side) => ({ name: CANTHI[side], xy })) : [];
  const landmarks = Object.entries(points).flatMap(([letter, set]) =>
    set.flatMap(([x, y], i) => (x === null ? [] : [{ name: letter + i, xy: /** @type {Point} */ ([x, y]) }])),
  );
  return [...canthi, ...landmarks].map(({ name, xy }) => ({ name, xy: shown.draft.points?.[name] ?? xy }));
}

/** @param {Pen} pen */
function drawPicture({ context, toScreen }) {
  const { pixels } = picture;
  if (!pixels) {
    Object.assign(context, { fillStyle: COLOURS.ignored, font: "14px system-ui, sans-serif" });
    context.fillText(store.has_images ? "This picture cannot be read." : "This store holds no pictures.", 12, 24);
    return;
  }
  context.imageSmoothingEnabled = zoom() < SHARP_FROM_ZOOM;
  context.drawImage(pixels, ...toScreen([-0.5, -0.5]), pixels.width * zoom(), pixels.height * zoom());
  context.imageSmoothingEnabled = true;
}

/** @param {Pen} pen */
function drawOthers(pen) {
  pen.context.globalAlpha = showsWhole() ? 1 : 0.45;
  for (const other of shown.head.picture.others) {
    if (other.state === "rejected") pen.box(other.box, COLOURS.ignored, "rejected");
    else if (other.ignore || !other.pose) pen.box(other.box, COLOURS.ignored, `ignored: ${other.note}`);
    else drawCube(pen, store.cube, other.pose, { width: 0.8 });
  }
  pen.context.globalAlpha = 1;
}

/** @param {Pen} pen */
function drawPoints(pen) {
  const { witness } = fit();
  const isEditing = tool() === "points";
  const hidden = hiddenLandmarks(shapes, pose());
  if (witness && isEditing) drawFeatures(pen, witness.fitted, hiddenLandmarks(shapes, witness.pose), COLOURS.fit);
  for (const { name, xy } of handles({ withCanthi: false })) {
    const isHidden = hidden[Number(name.slice(1))];
    pen.dot(xy, COLOURS[name[0]], isEditing ? 3.2 : 2.2, isHidden ? "hidden" : "solid");
    if (!isHidden && witness?.strays.includes(name) && (isEditing || witness.doubted)) {
      pen.dot(xy, COLOURS.fit, 6.5, "ring");
    }
  }
}

function draw() {
  if (document.body.dataset.view !== "head") return;
  const pen = new Pen(contextOf(canvas, canvas.clientWidth, canvas.clientHeight), screenMapping());
  const { thermal, state, box } = fit();
  const isPosed = Boolean(fit().pose ?? shown.draft.angles);
  drawPicture(pen);
  if (shows("others")) drawOthers(pen);
  if (shows("head") && thermal) drawMesh(pen, thermal);
  else if (shows("head") && isPosed && tool() !== "points") drawHead(pen, shapes, pose());
  if (!isPosed) pen.box(box, COLOURS.m, "no pose");
  else if (shows("cube")) {
    drawCube(pen, store.cube, pose(), { colour: state === "rejected" ? COLOURS.ignored : undefined });
  }
  if ((shows("points") && pose().edge_px * zoom() > POINTS_FROM_EDGE_PX) || tool() === "points") drawPoints(pen);
  if (thermal) drawCanthi(pen, thermal);
  if (drawnBox) pen.box(drawnBox, COLOURS.m);
}

export function redraw() {
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(draw);
}

/** @param {Box | null} box The one that is being drawn around a new head. */
export function showBox(box) {
  drawnBox = box;
  redraw();
}
