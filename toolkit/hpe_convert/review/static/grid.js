// The dataset: a page of thumbnails with their cubes, and a selection among them.

import * as address from "./address.js";
import { get } from "./api.js";
import { drawCoverage } from "./coverage.js";
import { badges, button, contextOf, count, counted, element, make } from "./dom.js";
import { COLOURS, drawCube, Pen } from "./draw.js";
import { showFilters } from "./filters.js";
import { decide, list, store } from "./review.js";
import { say } from "./work.js";

/** @import { Card } from "./types.js" */

export const PAGE_HEADS = 48;
const TILE_PX = 160;

/** @type {Card[]} */
let cards = [];
/**
 * Only heads on the page can be selected, so none is decided unseen.
 * @type {Set<number>}
 */
const selected = new Set();
let lastClicked = 0;
/** @type {Map<number, HTMLImageElement>} */
const thumbnails = new Map();

const lastPage = () => Math.max(Math.ceil(list.heads.length / PAGE_HEADS), 1);
export const page = () => Math.min(Math.max(Math.floor(Number(address.part("page"))) || 1, 1), lastPage());

/** @param {Card} card */
function overlay(card) {
  const canvas = make("canvas");
  const [x, y, side] = card.view;
  const pen = new Pen(contextOf(canvas, TILE_PX, TILE_PX), (point) => [
    ((point[0] - x) / side + 0.5) * TILE_PX,
    ((point[1] - y) / side + 0.5) * TILE_PX,
  ]);
  if (card.pose) drawCube(pen, store.cube, card.pose, { width: 1, colour: card.ignore ? COLOURS.ignored : undefined });
  else pen.box(card.box, COLOURS.ignored);
  return canvas;
}

/** @type {WeakMap<Element, Card>} */
const cardOf = new WeakMap();

// Only the tiles that can be seen are fetched and drawn, which halves the time of a filter.
const painter = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const card = cardOf.get(target);
    if (!isIntersecting || !card) continue;
    painter.unobserve(target);
    const image = thumbnails.get(card.head) ?? make("img", { src: `heads/${card.head}/thumbnail`, alt: "" });
    thumbnails.set(card.head, image);
    target.append(image, overlay(card));
  }
});

/** @param {Card} card */
function tile(card) {
  const opener = make("button", { className: "open", ariaLabel: `Open ${card.id}` });
  cardOf.set(opener, card);
  painter.observe(opener);
  const angles = card.pose?.angles.map((angle) => Math.round(angle) + 0).join(", ") ?? "no pose";
  const error = card.error_deg === null ? "" : ` ±${Math.round(card.error_deg)}°`;
  const state = card.state === "undecided" ? card.flags.length > 0 && "flagged" : card.state;
  return make(
    "li",
    { className: card.state },
    opener,
    make("span", { className: "marks" }, ...badges([state, card.ignore && "ignored"])),
    make(
      "label",
      { title: card.id },
      make("input", { type: "checkbox", ariaLabel: `Select ${card.id}` }),
      make("span", { className: "id" }, make("bdi", {}, card.id)),
      make("span", { className: "angles", title: "Yaw, pitch, roll" }, angles + error),
    ),
  );
}

function showSelection() {
  for (const [i, box] of element("grid").querySelectorAll("input").entries()) box.checked = selected.has(cards[i].head);
  element("selected").textContent = `${count(selected.size)} selected`;
  element("select-page").textContent = selected.size ? "Select none" : "Select page";
  for (const id of ["accept-selected", "reject-selected"]) button(id).disabled = !selected.size;
}

export async function showGrid() {
  const first = (page() - 1) * PAGE_HEADS;
  cards = await get("cards", { heads: list.heads.slice(first, first + PAGE_HEADS).join(" ") });
  for (const head of selected) if (!cards.some((card) => card.head === head)) selected.delete(head);
  for (const head of thumbnails.keys()) if (!cards.some((card) => card.head === head)) thumbnails.delete(head);
  painter.disconnect();
  element("grid").replaceChildren(...cards.map(tile));
  element("empty").hidden = cards.length > 0;
  element("listed").textContent = counted(list.heads.length, "head");
  element("scarce").textContent = list.scarce;
  element("page").textContent = `${count(page())} of ${count(lastPage())}`;
  button("page-back").disabled = page() === 1;
  button("page-on").disabled = page() === lastPage();
  document.body.dataset.view = "grid";
  showSelection();
  showFilters();
  drawCoverage();
}

export const hasSelection = () => selected.size > 0;

export function selectPage() {
  if (selected.size) selected.clear();
  else for (const card of cards) selected.add(card.head);
  showSelection();
}

/**
 * Takes the selection as it is now, and gives the work that decides on it.
 * @param {"accept" | "reject"} action
 */
export function decideSelected(action) {
  const chosen = cards.filter((card) => selected.has(card.head));
  selected.clear();
  showSelection();
  return async () => {
    if (!chosen.length) return;
    await decide(chosen, action).finally(showGrid);
    say(`${counted(chosen.length, "head")} ${action}ed.`);
  };
}

/** @param {(head: number) => void} onOpen */
export function listenToGrid(onOpen) {
  const grid = element("grid");
  grid.onclick = ({ target, shiftKey, ctrlKey, metaKey }) => {
    const clicked = /** @type {HTMLElement} */ (target).closest("input, button");
    const place = [...grid.children].findIndex((item) => item.contains(clicked));
    if (!clicked || place < 0) return;
    if (clicked.matches("button") && !(shiftKey || ctrlKey || metaKey)) return onOpen(cards[place].head);
    const isOn = !selected.has(cards[place].head);
    const from = shiftKey && selected.size ? lastClicked : place;
    for (const { head } of cards.slice(Math.min(from, place), Math.max(from, place) + 1)) {
      if (isOn) selected.add(head);
      else selected.delete(head);
    }
    lastClicked = place;
    showSelection();
  };
}
