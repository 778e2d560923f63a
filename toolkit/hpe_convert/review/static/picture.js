// The picture behind the labels, and the contrast control of a deep or thermal frame.

import { ask } from "./api.js";
import { element, input } from "./dom.js";
import { store } from "./review.js";
import { sayError } from "./work.js";

/** @import { Picture } from "./types.js" */

/** `pixels` is null for a picture that is missing or broken. */
export const picture = { row: -1, pixels: /** @type {ImageBitmap | null} */ (null) };

const [black, white] = [input("black"), input("white")];
const wantedWindow = () => `${black.value} ${white.value}`;

/**
 * @param {number} row
 * @param {string} levels The values to show as black and as white, if any.
 */
async function fetchPixels(row, levels) {
  if (!store.has_images) return null;
  const response = await ask(`pictures/${row}?${new URLSearchParams({ window: levels })}`);
  return createImageBitmap(await response.blob()).catch(() => null);
}

/** @param {ImageBitmap | null} pixels */
function setPixels(pixels) {
  picture.pixels?.close();
  picture.pixels = pixels;
  const [low, high] = [black, white].map((slider) => Number(slider.valueAsNumber.toPrecision(5)));
  element("window").textContent = `${low} to ${high}`;
}

/** @param {Picture} wanted */
export async function loadPicture({ row, levels }) {
  const pixels = await fetchPixels(row, levels ? `${levels.black} ${levels.white}` : "");
  element("contrast").hidden = !levels;
  if (levels) {
    Object.assign(black, { min: levels.low, max: levels.high, value: levels.black });
    Object.assign(white, { min: levels.low, max: levels.high, value: levels.white });
  }
  picture.row = row;
  setPixels(pixels);
}

/** @param {() => void} redraw */
export function listenToContrast(redraw) {
  let isFetching = false;
  async function follow() {
    const [{ row }, levels] = [picture, wantedWindow()];
    const pixels = await fetchPixels(row, levels);
    if (row !== picture.row) return;
    setPixels(pixels);
    redraw();
    if (levels !== wantedWindow()) await follow();
  }
  element("contrast").oninput = async ({ target }) => {
    if (black.valueAsNumber > white.valueAsNumber) {
      (target === black ? black : white).value = (target === black ? white : black).value;
    }
    if (isFetching) return;
    isFetching = true;
    await follow().catch(sayError);
    isFetching = false;
  };
}
