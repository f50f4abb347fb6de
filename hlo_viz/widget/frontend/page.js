// The viewer on an offline page, where every frame was drawn in advance.
import { Viewer } from "./viewer.js";

const { tree, starts, frames, pool } = JSON.parse(document.querySelector('script[type="application/json"]').textContent);
const KEY_FIELDS = ["step", "mode", "change", "part", "tab", "text_page", "group", "line", "opened", "overlay"];
const RESULTS_SHOWN = 50;

const frameKey = (place) => JSON.stringify(KEY_FIELDS.map((field) => place[field]));
const placeOf = (key) => Object.fromEntries(JSON.parse(key).map((value, i) => [KEY_FIELDS[i], value]));
const frameAt = (key) => Object.fromEntries(Object.entries(frames[key]).map(([field, i]) => [field, pool[i]]));
const nodesAt = (key) => pool[frames[key].nodes].map(([side, , i]) => ({ ...pool[i], side, key }));

let place = placeOf(starts[Math.min(1, starts.length - 1)]);
let [selection, query] = [null, ""];

/** The place that a move leads to. The Text and Source views were drawn only for each step's first picture. */
function moved(fields) {
  const start = placeOf(starts[(fields.step ?? place.step) + 1]);
  if ("step" in fields) return frameKey({ ...start, tab: place.tab }) in frames ? { ...start, tab: place.tab } : start;
  if ("tab" in fields || "mode" in fields) return { ...start, ...fields };
  if ("change" in fields) return { ...start, mode: place.mode, ...fields };
  return { ...place, opened: [], ...fields };
}

/** The same, with the current overlay if that place was drawn with it, and otherwise with the default one. */
function movedWithOverlay(fields) {
  const choices = [place, placeOf(starts[0])].map(({ overlay }) => ({ ...moved(fields), overlay: fields.overlay ?? overlay }));
  return choices.find((choice) => frameKey(choice) in frames) ?? choices[1];
}

/** Every node that this step's frames draw, those of the current frame first. */
function nodesOfStep() {
  const keys = Object.keys(frames).filter((key) => key.startsWith(`[${place.step},`));
  const nodes = new Map();
  for (const node of [frameKey(place), ...keys].flatMap(nodesAt)) if (!nodes.has(node.name)) nodes.set(node.name, node);
  return [...nodes.values()];
}

function search() {
  const words = query.toLowerCase().split(/\s+/);
  const found = nodesOfStep().filter((node) => {
    const text = `${node.name} ${node.op} ${node.type} ${node.scope} ${node.source?.place ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  found.sort((a, b) => (b.name === query) - (a.name === query));
  return { query, results: found.slice(0, RESULTS_SHOWN), total: found.length, where: " in this step's pictures" };
}

function drawPage() {
  const key = frameKey(place);
  if (!(key in frames)) return viewer.show(tree, { view: place, overlays: [], error: "This step was left out of the page." });
  const frame = frameAt(key);
  const named = nodesAt(key).filter(({ name }) => name === selection?.name);
  const node = named.find(({ side }) => side === selection.side) ?? named[0] ?? (frame.text && nodesOfStep().find(({ name }) => name === selection?.name));
  const view = { ...frame.view, selection: node?.name ?? null, side: node?.side ?? 1 };
  viewer.show(tree, { ...frame, view, node, found: query.trim() ? search() : null });
}

function answer({ do: action, ...fields }) {
  let next = place;
  if (action === "select") selection = fields;
  else if (action === "go" && "query" in fields) query = fields.query;
  else if (action === "go") next = movedWithOverlay(fields);
  else if (action === "toggle") next = { ...place, opened: fields.opened ? [fields.name] : [] };
  else if (action === "show") {
    const node = nodesOfStep().find(({ name }) => name === fields.name);
    [next, selection, query] = [node && placeOf(node.key), fields, ""];
  } else next = null;
  if (!next || !(frameKey(next) in frames || "step" in fields)) return viewer.say("That view is not in this page. Open the trace in a notebook to see it.");
  place = next;
  drawPage();
}

const viewer = new Viewer(document.body, (action) => queueMicrotask(() => answer(action)), false, new AbortController().signal);
drawPage();
viewer.root.focus();
