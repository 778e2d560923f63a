import { draw } from "./draw.js";
import { fromAngles, move, roll, scale, toAngles, turn } from "./pose.js";

const $ = (id) => document.getElementById(id);
const canvas = $("view");
const angleInputs = ["yaw", "pitch", "roll"].map($);
const STATES = { accept: "accepted", correct: "corrected", reject: "rejected" };
const count = (number) => (number ?? 0).toLocaleString("en");
const stateOf = (entry) => STATES[entry.decision] ?? (entry.reason ? "flagged" : "");

let store, head, image;
let entries = [];
let unsaved = false;
let drag = null;

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server has stopped. Start hpe-convert review again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Everything happens in the order it was asked for, so a quick key never lands on the wrong head.
let queue = Promise.resolve();
let waiting = 0;

function later(action) {
  waiting += 1;
  queue = queue.then(action).then(() => "", (error) => error.message).then((problem) => {
    waiting -= 1;
    const text = problem ? `${unsaved ? "Not saved. " : ""}${problem}` : waiting || unsaved ? "Saving…" : "All saved";
    Object.assign($("status"), { textContent: text, className: problem ? "error" : "" });
  });
  $("status").textContent = "Working…";
}

let frame = 0;

function redraw() {
  cancelAnimationFrame(frame);
  const layers = new Set([...$("layers").querySelectorAll(":checked")].map((input) => input.name));
  frame = requestAnimationFrame(() => draw(canvas, store, head, image, layers));
}

function showPose() {
  toAngles(head.pose.rotation).forEach((angle, i) => (angleInputs[i].value = Math.round(10 * angle) / 10));
  redraw();
}

function listItem(entry) {
  const [item, button, name, badge] = ["li", "button", "span", "span"].map((tag) => document.createElement(tag));
  name.textContent = entry.id;
  badge.className = "badge";
  badge.textContent = badge.dataset.state = stateOf(entry);
  button.ariaCurrent = String(entry.rank === head.rank);
  button.onclick = () => later(() => open(entry.rank));
  button.append(name, badge);
  item.append(button);
  return item;
}

function showText() {
  const { accept, correct, reject } = head.decided;
  $("progress").textContent = `${count(accept)} accepted, ${count(correct)} corrected, ${count(reject)} rejected`;
  $("rank").textContent = `${count(head.rank + 1)} of ${count(store.count)}`;
  $("decision").textContent = $("decision").dataset.state = stateOf(head) || "undecided";
  $("nme").textContent = head.nme === null ? "no landmarks to check it with" : `NME ${head.nme.toFixed(2)}% as stored`;
  for (const name of ["id", "reason", "note"]) $(name).textContent = head[name];
  const enabled = {
    previous: head.rank > 0,
    next: head.rank + 1 < store.count,
    worse: entries[0].rank > 0,
    better: entries.at(-1).rank + 1 < store.count,
    suggest: head.suggestion,
    undo: head.can_undo,
    reset: head.decision,
  };
  for (const [name, on] of Object.entries(enabled)) $(name).disabled = !on;
  entries[head.rank - entries[0].rank] = head;
  const list = $("list");
  list.replaceChildren(...entries.map(listItem));
  const [outer, inner] = [list, list.querySelector("[aria-current=true]")].map((node) => node.getBoundingClientRect());
  list.scrollTop += Math.min(inner.top - outer.top, 0) + Math.max(inner.bottom - outer.bottom, 0);
}

async function show(shown) {
  if (shown.rank !== head?.rank) {
    const first = shown.rank - (shown.rank % store.page_heads);
    const picture = Object.assign(new Image(), { src: `heads/${shown.rank}/image` });
    await picture.decode();
    if (entries[0]?.rank !== first) entries = await call(`heads/from/${first}`);
    image = picture;
  }
  [head, unsaved, drag] = [shown, false, null];
  showText();
  showPose();
}

async function open(rank) {
  await save();
  await show(await call(`heads/${Math.min(Math.max(rank, 0), store.count - 1)}`));
}

const decide = (action) => call(`heads/${head.rank}`, { action, pose: head.pose });

// A drag may go on while this waits, so the pose on the screen is kept.
async function save() {
  if (!unsaved) return;
  const { pose } = head;
  const saved = await decide("accept");
  unsaved = head.pose !== pose;
  head = { ...saved, pose: head.pose };
  showText();
}

function setPose(pose) {
  [head.pose, unsaved] = [pose, true];
  showPose();
}

// A run of keys or wheel steps is saved, and undone, as one.
function edit(change) {
  later(() => setPose(change(head.pose)));
  later(() => waiting === 1 && save());
}

async function decideAndGoOn(action) {
  await show(await decide(action));
  await open(head.rank + 1);
}

const ACTIONS = {
  previous: () => open(head.rank - 1),
  next: () => open(head.rank + 1),
  worse: () => open(entries[0].rank - store.page_heads),
  better: () => open(entries.at(-1).rank + 1),
  accept: () => decideAndGoOn("accept"),
  reject: () => decideAndGoOn("reject"),
  reset: async () => show(await decide("clear")),
  async suggest() {
    if (head.suggestion) setPose(head.suggestion);
    await save();
  },
  async undo() {
    await save();
    if (head.can_undo) await show(await call("undo", {}));
  },
};
const ACTION_KEYS = { p: "previous", n: "next", enter: "accept", x: "reject", r: "reset", f: "suggest", z: "undo" };
const EDIT_KEYS = {
  arrowleft: (pose, step) => turn(pose, -step, 0),
  arrowright: (pose, step) => turn(pose, step, 0),
  arrowup: (pose, step) => turn(pose, 0, -step),
  arrowdown: (pose, step) => turn(pose, 0, step),
  q: (pose, step) => roll(pose, -step),
  e: (pose, step) => roll(pose, step),
  a: (pose, step) => move(pose, -2 * step, 0),
  d: (pose, step) => move(pose, 2 * step, 0),
  w: (pose, step) => move(pose, 0, -2 * step),
  s: (pose, step) => move(pose, 0, 2 * step),
  ...Object.fromEntries([..."+=-_"].map((key, i) => [key, (pose, step) => scale(pose, i < 2 ? step : -step)])),
};
const DRAGS = {
  turn: (pose, dx, dy) => turn(pose, dx / 4, dy / 4),
  roll: (pose, dx) => roll(pose, dx / 4),
  move,
  scale: (pose, dx, dy) => scale(pose, (dx - dy) / 4),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const typing = event.target.matches("[type=number], [type=search]");
  const operating = event.target.matches(key === "enter" ? "button" : key.startsWith("arrow") ? "[type=radio]" : ":not(*)");
  if (typing || operating || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (key in EDIT_KEYS) edit((pose) => EDIT_KEYS[key](pose, event.shiftKey ? 5 : 1));
  else if (key in ACTION_KEYS) later(ACTIONS[ACTION_KEYS[key]]);
  else if (key === "h") $("layers").elements.head.click();
  else return;
  event.preventDefault();
}

function listen() {
  for (const [name, action] of Object.entries(ACTIONS)) $(name).onclick = () => later(action);
  document.onkeydown = onKey;
  // After a click the keys belong to the head again, and not to the control that was clicked.
  document.onclick = ({ detail, target }) => {
    if (!detail) return;
    target.closest("button")?.blur(); // At once: a key can come before a timer does.
    const group = target.closest("fieldset"); // A label focuses its input only after the click.
    if (group) setTimeout(() => group.querySelector(":focus")?.blur());
  };
  $("layers").onchange = redraw;
  for (const [i, input] of angleInputs.entries()) {
    input.onchange = () => {
      const angle = input.valueAsNumber;
      if (!Number.isFinite(angle)) return showPose();
      edit((pose) => ({ ...pose, rotation: fromAngles(...toAngles(pose.rotation).with(i, angle)) }));
    };
  }
  $("find").onchange = () => later(async () => {
    const rank = await call(`find?${new URLSearchParams({ id: $("find").value })}`);
    if (rank === null) throw new Error(`No head to review has "${$("find").value}" in its id.`);
    $("find").blur();
    await open(rank);
  });

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    const tool = event.shiftKey || event.button ? "move" : event.altKey ? "roll" : $("tools").querySelector(":checked").value;
    drag = { tool, pose: head.pose, x: event.clientX, y: event.clientY, begun: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return;
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.begun ||= Math.hypot(dx, dy) > 3; // A click that slips is no correction.
    const zoom = store.view_px / canvas.clientWidth;
    if (drag.begun) setPose(DRAGS[drag.tool](drag.pose, dx * zoom, dy * zoom));
  };
  canvas.onlostpointercapture = () => {
    drag = null;
    later(save);
  };
  canvas.onwheel = (event) => {
    // Where the page itself scrolls, the wheel is for that.
    if (document.documentElement.scrollHeight > innerHeight || !event.deltaY) return;
    event.preventDefault();
    edit((pose) => scale(pose, -Math.sign(event.deltaY)));
  };
  window.onbeforeunload = (event) => void (unsaved && event.preventDefault());
}

later(async () => {
  store = await call("store");
  document.title = $("name").textContent = `Review ${store.name}`;
  $("file").textContent = `Decisions go to ${store.file}`;
  $("faults").hidden = !store.faults.length;
  $("faults").textContent = `Run hpe-convert validate and repair the whole dataset first: ${store.faults.join(" ")}`;
  await open(store.start);
  listen();
});
