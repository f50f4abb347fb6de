// The viewer on an offline page. It does in the browser what the widget's actions do in Python.
import { Archive, frameKey, placeOf } from "./archive.js";
import { defines } from "./listings.js";
import { Viewer } from "./viewer.js";

const contents = JSON.parse(document.querySelector('script[type="application/json"]').textContent);
const archive = new Archive(contents);
const startOf = (step) => ({ ...placeOf(contents.starts[step + 1]), ...(step < 0 && { mode: "changes" }), line: null });

/** `left` holds the last place in each mode of this step, so that switching the mode keeps the change and the group. */
let state = { place: startOf(contents.opening), left: {}, tab: "graph", page: null, selection: null };
let query = "";
const earlierStates = [];

/** The state at another place. It keeps the overlay if that place was drawn with it, and otherwise has the default one. */
function movedTo(fields, from = state) {
  const place = { ...from.place, opened: [], line: null, ...fields };
  const kept = archive.has(place) || fields.overlay ? place : { ...place, overlay: startOf(-1).overlay };
  return { ...from, place: kept, page: null };
}

function atStep(step) {
  const { overlay, mode, group } = state.place;
  const start = { ...state, place: startOf(step), left: {}, selection: null };
  const inModule = mode === "module" ? [{ mode, group }, { mode }] : [];
  const choices = [...inModule, {}].map((fields) => movedTo(fields, { ...start, place: { ...start.place, overlay } }));
  return choices.find(({ place }) => archive.has(place)) ?? start;
}

function inMode(mode, from) {
  const { place, left } = from;
  if (place.step < 0) return from;
  const same = { ...place, mode, level: "instance" };
  const isSameChange = place.mode !== "module" && mode !== "module" && place.level !== "pass" && archive.has(same);
  const first = archive.places(place.step).find((each) => each.mode === mode);
  const { overlay, ...there } = isSameChange ? same : (left[mode] ?? first ?? { mode });
  return movedTo(there, { ...from, left: { ...left, [place.mode]: { ...place, line: null } } });
}

function goTo({ step, mode, tab, text_page, line, ...fields }) {
  let next = step === undefined ? state : atStep(step);
  if (mode) next = inMode(mode, next);
  if (tab) next = { ...next, tab, place: { ...next.place, line: null } };
  if (line !== undefined) next = movedTo({ line }, next);
  if (fields.group && next.place.step >= 0) next = inMode("module", next);
  if (Object.keys(fields).length) next = movedTo({ ...("change" in fields && { part: 0 }), ...fields }, next);
  return text_page === undefined ? next : { ...next, page: text_page };
}

/** For each action, the state that it leads to. It is null if the page does not have that view. */
const MOVES = {
  go: goTo,
  "step-by": ({ steps }) => {
    const step = Math.max(-1, Math.min(contents.starts.length - 2, state.place.step + steps));
    return step === state.place.step ? state : atStep(step);
  },
  turn: ({ way }) => {
    const place = archive.frame(state.place)[way];
    return place ? movedTo(place) : state;
  },
  "toggle-mode": ({ mode }) => inMode(mode !== state.place.mode ? mode : mode === "module" ? startOf(state.place.step).mode : "changes", state),
  "toggle-instances": () => {
    const { kind, view } = archive.frame(state.place);
    return kind ? goTo(view.level === "instance" ? { level: "kind", change: kind.example } : { level: "instance", change: kind.first }) : state;
  },
  select: ({ name, side }) => ({ ...state, selection: name && { name, side }, page: name ? null : state.page }),
  toggle: ({ name, opened }) => ({ ...state, place: { ...state.place, opened: opened ? [name] : [] } }),
  show: ({ name, side }) => {
    const node = archive.nodesOfStep(state.place).find((node) => node.name === name);
    query = "";
    const there = { ...node?.place, ...(state.place.step < 0 && { mode: state.place.mode }) };
    return node || state.tab === "text" ? { ...movedTo(there), selection: { name, side: node?.side ?? side } } : null;
  },
};

function drawPage() {
  const { place, tab, page, selection } = state;
  const back = earlierStates.length > 0;
  const frame = archive.has(place) ? archive.frame(place) : { overlays: [], error: "This step was left out of the page." };
  const named = selection ? archive.nodesAt(place).filter(({ name }) => name === selection.name) : [];
  const node = selection && (named.find(({ side }) => side === selection.side) ?? named[0] ?? archive.nodesOfStep(place).find(({ name }) => name === selection.name));
  const view = { ...place, ...frame.view, mode: place.mode, tab, selection: selection?.name ?? null, side: node?.side ?? selection?.side ?? 1 };
  const listing = {};
  if (tab !== "graph") {
    const pages = archive.listings(place, tab);
    const targets = [[view.side, view.selection], ...(frame.touched ?? [])];
    const found = tab === "text" && targets.map((node) => pages.find(({ lines }) => lines.some((line) => defines(line, ...node)))).find(Boolean);
    listing[tab] = pages[page] ?? (found || pages[0]);
    if (!listing[tab]) listing.error = `The ${tab} of this step was left out of the page.`;
  }
  const modes = archive.places(place.step).map(({ mode }) => mode);
  const reachable = node && new Set(archive.nodesOfStep(place).map(({ name }) => name));
  if (node) node.canToggle = place.opened.includes(node.name) || (!viewer.stage.isOpen(node) && archive.has({ ...place, opened: [node.name] }));
  viewer.show(contents.tree, { ...frame, ...listing, view, node, back, modes, reachable, found: query.trim() ? archive.search(place, query) : null });
}

function answer({ do: action, seen, ...fields }) {
  if (action === "back") state = earlierStates.pop() ?? state;
  else if ("query" in fields) query = fields.query;
  else {
    const next = MOVES[action]?.(fields);
    const isMissing = !next || next.page >= Math.max(archive.listings(next.place, "text").length, 1);
    if (isMissing || !(archive.has(next.place) || contents.starts.includes(frameKey(next.place)))) {
      return viewer.complain({ error: "That view is not in this page. Open the trace in a notebook to see it." });
    }
    if (JSON.stringify(next) !== JSON.stringify(state)) earlierStates.push(state);
    state = next;
  }
  drawPage();
}

const viewer = new Viewer(document.body, (action) => queueMicrotask(() => answer(action)), false, new AbortController().signal);
drawPage();
viewer.root.focus();
