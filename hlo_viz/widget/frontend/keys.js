// The keyboard's commands, and the list of them.
import { h } from "./dom.js";

const PAN = 60;
const go = (fields) => (viewer) => viewer.act({ do: "go", ...fields });
const mode = (name) => (viewer) => viewer.act({ do: "toggle-mode", mode: name });
const stepBy = (steps) => (viewer) => viewer.act({ do: "step-by", steps: Math.max(-viewer.tree.steps.length, Math.min(viewer.tree.steps.length, steps)) });
const turn = (way) => (viewer) => viewer.act({ do: "turn", way });

/** Each row has the keys as they are written, what they do, and the command for each key. */
const SHORTCUTS = [
  ["↑ ↓", "previous, next pass", { ArrowUp: stepBy(-1), ArrowDown: stepBy(1) }],
  ["Home End", "input, last pass", { Home: stepBy(-Infinity), End: stepBy(Infinity) }],
  ["← →", "previous, next kind or change", { ArrowLeft: turn("previous"), ArrowRight: turn("next") }],
  ["i", "the instances of this kind, or the kinds again", { i: (v) => v.act({ do: "toggle-instances" }) }],
  ["Backspace", "back to the last view", { Backspace: (v) => v.act({ do: "back" }) }],
  ["p", "play the changes", { p: (v) => v.player.toggle() }],
  ["r o", "single rewrites, whole module", { r: mode("rewrites"), o: mode("module") }],
  ["g t s", "graph, text, source", { g: go({ tab: "graph" }), t: go({ tab: "text" }), s: go({ tab: "source" }) }],
  ["/", "search", { "/": (v) => v.toolbar.input.focus() }],
  ["Tab Enter", "move among nodes and controls, choose one", {}],
  ["Esc", "clear the search or the selection", { Escape: (v) => v.escape() }],
  ["+ − 0", "zoom in, out, to fit", { "+": (v) => v.stage.zoom(1.25), "=": (v) => v.stage.zoom(1.25), "-": (v) => v.stage.zoom(0.8), 0: (v) => v.stage.fit(0) }],
  [
    "Shift+arrows",
    "pan",
    {
      "Shift+ArrowUp": (v) => v.stage.pan(0, PAN),
      "Shift+ArrowDown": (v) => v.stage.pan(0, -PAN),
      "Shift+ArrowLeft": (v) => v.stage.pan(PAN, 0),
      "Shift+ArrowRight": (v) => v.stage.pan(-PAN, 0),
    },
  ],
  ["e f ?", "export, full screen, this list", { e: (v) => v.export(), f: (v) => v.fullScreen(), "?": (v) => v.help() }],
];

/** The fixed shortcuts, and then those of the frame's overlays. */
function shortcutsFor({ overlays }) {
  const commands = Object.fromEntries(overlays.map(({ key, name }) => [key, go({ overlay: name })]));
  const meaning = overlays.map(({ label }) => label.toLowerCase()).join(", ");
  return overlays.length > 1 ? [...SHORTCUTS, [overlays.map(({ key }) => key).join(" "), meaning, commands]] : SHORTCUTS;
}

/** Whether a key belongs to the notebook, as Ctrl+S does. In a text box, the editing keys stay with the box. */
function isNotebooks(event) {
  return (event.ctrlKey || event.metaKey) && (!event.target.matches("input") || ["s", "Control", "Meta"].includes(event.key));
}

/** JupyterLab ignores the keys that are pressed inside an element with this attribute. */
export function shieldKeys(root, event) {
  root.toggleAttribute("data-lm-suppress-shortcuts", !(event && isNotebooks(event)));
}

/** Presses Ctrl+S again, unless the user has left the viewer, where it might save another document. */
export function saveAgain(root, { key, code, keyCode, ctrlKey, metaKey }) {
  if (!root.contains(document.activeElement)) return;
  root.dispatchEvent(new KeyboardEvent("keydown", { key, code, keyCode, ctrlKey, metaKey, bubbles: true, cancelable: true }));
  shieldKeys(root);
}

export function onShortcut(viewer, event) {
  shieldKeys(viewer.root, event);
  if (isNotebooks(event)) {
    viewer.note.flush();
    if (event.key === "s" && !event.shiftKey && viewer.isBehind) viewer.earlySave = event;
    return;
  }
  // The notebook would otherwise take these keys too: "b" inserts a cell.
  event.stopPropagation();
  if (!viewer.frame) return;
  const isTyping = event.target.matches("input, select, .hv-results button") && event.key !== "Escape";
  const key = event.shiftKey && event.key.startsWith("Arrow") ? `Shift+${event.key}` : event.key;
  const command = shortcutsFor(viewer.frame).map((row) => row[2][key]).find(Boolean);
  if (isTyping || !command || event.altKey) return;
  event.preventDefault();
  command(viewer);
}

export function shortcutList(frame) {
  const rows = shortcutsFor(frame).map(([keys, meaning]) => [h("dt", {}, keys.split(" ").map((key) => h("kbd", {}, key))), h("dd", {}, meaning)]);
  return h("dl", {}, rows);
}
