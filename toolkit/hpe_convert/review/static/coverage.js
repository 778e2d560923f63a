// Where the listed heads' noses point, laid out as the pictures show them. A drag selects a part.

import * as address from "./address.js";
import { contextOf, counted, element } from "./dom.js";
import { list, store } from "./review.js";

/** @import { Point } from "./types.js" */

const canvas = /** @type {HTMLCanvasElement} */ (element("coverage"));
const [LEFT, BOTTOM] = [34, 18];
const [COLUMNS, ROWS] = [360 / store.cell_deg, 180 / store.cell_deg];
const cellPx = () => (canvas.clientWidth - LEFT - 1) / COLUMNS;

// A positive turn is to the picture's left, and a positive rise is up.
/** @param {number} column */
const turnAt = (column) => 180 - column * store.cell_deg;
/** @param {number} row */
const riseAt = (row) => 90 - row * store.cell_deg;
/** @type {(column: number, row: number) => number} */
const headsAt = (column, row) => list.coverage[ROWS - 1 - row]?.[COLUMNS - 1 - column] ?? 0;

/** @type {{from: Point, to: Point} | null} */
let drag = null;

/** @returns {Record<string, string>} */
function chosen() {
  if (!drag) return { turn: address.part("turn"), rise: address.part("rise") };
  const { from, to } = drag;
  const [[left, right], [top, bottom]] = [0, 1].map((i) => [Math.min(from[i], to[i]), Math.max(from[i], to[i]) + 1]);
  return { turn: `${turnAt(right)}:${turnAt(left)}`, rise: `${riseAt(bottom)}:${riseAt(top)}` };
}

export function drawCoverage() {
  const cell = cellPx();
  const context = contextOf(canvas, canvas.clientWidth, ROWS * cell + BOTTOM);
  const most = Math.max(1, ...list.coverage.flat());
  for (let row = 0; row < ROWS; row++) {
    for (let column = 0; column < COLUMNS; column++) {
      const share = Math.log1p(headsAt(column, row)) / Math.log1p(most);
      context.fillStyle = share ? `hsl(${225 - 45 * share} 70% ${28 + 48 * share}%)` : "#14171c";
      context.fillRect(LEFT + column * cell, row * cell, cell - 1, cell - 1);
    }
  }
  Object.assign(context, { fillStyle: "#9ca6b5", font: "11px system-ui, sans-serif" });
  for (const [i, word] of ["back", "left", "front", "right", "back"].entries()) {
    context.textAlign = i === 0 ? "left" : i === 4 ? "right" : "center";
    context.fillText(word, LEFT + (i * COLUMNS * cell) / 4, ROWS * cell + 13);
  }
  context.textAlign = "right";
  for (const [i, word] of ["up", "level", "down"].entries()) {
    context.fillText(word, LEFT - 4, 10 + (i * (ROWS * cell - 13)) / 2);
  }
  const { turn, rise } = chosen();
  if (!turn || !rise) return;
  const [right, left] = turn.split(":").map((degrees) => LEFT + ((180 - Number(degrees)) / store.cell_deg) * cell);
  const [bottom, top] = rise.split(":").map((degrees) => ((90 - Number(degrees)) / store.cell_deg) * cell);
  Object.assign(context, { strokeStyle: "#f2bb5a", lineWidth: 2 });
  context.strokeRect(left, top, right - left - 1, bottom - top - 1);
}

/**
 * @param {PointerEvent} event
 * @returns {Point}
 */
function cellOf({ offsetX, offsetY }) {
  /** @type {(px: number, cells: number) => number} */
  const index = (px, cells) => Math.min(Math.max(Math.floor(px / cellPx()), 0), cells - 1);
  return [index(offsetX - LEFT, COLUMNS), index(offsetY, ROWS)];
}

/** @param {(ranges: Record<string, string>) => void} onChoice Given empty ranges for a second click on a cell. */
export function listenToCoverage(onChoice) {
  canvas.onpointerdown = (event) => {
    drag = { from: cellOf(event), to: cellOf(event) };
    canvas.setPointerCapture(event.pointerId);
    drawCoverage();
  };
  canvas.onpointermove = (event) => {
    canvas.title = counted(headsAt(...cellOf(event)), "head");
    if (!drag) return;
    drag.to = cellOf(event);
    drawCoverage();
  };
  canvas.onpointerup = () => {
    if (!drag) return;
    const ranges = chosen();
    drag = null;
    onChoice(JSON.stringify(ranges) === JSON.stringify(chosen()) ? { turn: "", rise: "" } : ranges);
  };
  new ResizeObserver(() => canvas.clientWidth && requestAnimationFrame(drawCoverage)).observe(element("sidebar"));
}
