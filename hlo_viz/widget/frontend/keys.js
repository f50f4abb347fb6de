// The keyboard's commands, and the list of them.
import { h } from "./dom.js";

const PAN = 60;
const go = (fields) => (viewer) => viewer.act({ do: "go", ...fields });
const mode = (name) => (viewer) => viewer.act({ do: "go", mode: viewer.frame.view.mode === name ? "changes" : name });

/** Each row has the keys as they are written, what they do, and the command for each key. */
const SHORTCUTS = [
  ["↑ ↓", "previous, next pass", { ArrowUp: (v) => v.stepBy(-1), ArrowDown: (v) => v.stepBy(1) }],
  ["Home End", "input, last pass", { Home: (v) => v.stepBy(-Infinity), End: (v) => v.stepBy(Infinity) }],
  ["← →", "previous, next change", { ArrowLeft: (v) => v.turn("previous"), ArrowRight: (v) => v.turn("next") }],
  ["p", "play the changes", { p: (v) => v.play() }],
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

export function onShortcut(viewer, event) {
  // The notebook would otherwise take these keys too: "b" inserts a cell.
  event.stopPropagation();
  const isTyping = event.target.matches("input, select, .hv-results button") && event.key !== "Escape";
  const key = event.shiftKey && event.key.startsWith("Arrow") ? `Shift+${event.key}` : event.key;
  const command = shortcutsFor(viewer.frame).map((row) => row[2][key]).find(Boolean);
  if (isTyping || !command || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  command(viewer);
}

export function shortcutList(frame) {
  const rows = shortcutsFor(frame).map(([keys, meaning]) => [h("dt", {}, keys.split(" ").map((key) => h("kbd", {}, key))), h("dd", {}, meaning)]);
  return h("dl", {}, rows);
}
