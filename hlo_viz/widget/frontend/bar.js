// The row under the graph: paging through a pass's changes, and a summary of the current one.
import { button, choice, h } from "./dom.js";

const MODES = [
  ["changes", "Pass", "The whole pass, change by change"],
  ["rewrites", "Rewrites", "The pass's single rewrites (r)"],
  ["module", "Module", "The whole module after this pass (o)"],
];
const ORIGINS = {
  log: ["XLA's log", "XLA logged this rewrite"],
  inferred: ["inferred", "Grouped from the difference between the two modules, not reported by the compiler"],
};

/** @param {{turn: (way: string) => void, play: Function, playing: boolean}} player */
export function changeBar(frame, act, player) {
  const { view } = frame;
  const variants = frame.overlays.find(({ name }) => name === view.overlay)?.variants ?? [];
  const [variant] = variants.find(([value]) => value === view.variant) ?? variants[0] ?? [];
  const isPaged = view.step >= 0 && view.mode !== "module" && !frame.aside && !view.line;
  return [
    isPaged && [
      button("◀", "Previous change (←)", () => player.turn("previous"), { disabled: !frame.previous }),
      h("span.hv-position", { "aria-live": "polite" }, frame.position),
      button("▶", "Next change (→)", () => player.turn("next"), { disabled: !frame.next }),
      frame.turns && button(player.playing ? "Pause" : "Play", "Play the changes in turn (p)", player.play),
    ],
    frame.aside && button("◀ Back", "Back to the change or the module", () => act({ do: "go", change: view.change, part: view.part })),
    view.line && h("span.hv-position", {}, frame.position),
    view.group.length > 0 && crumbs(view.group, act),
    h("span.hv-summary", { title: frame.summary }, frame.summary),
    frame.origin && h("i.hv-position", { title: ORIGINS[frame.origin][1] }, ORIGINS[frame.origin][0]),
    variant && choice("Overlay shows", variants, variant, (value) => act({ do: "go", variant: value })),
    view.step >= 0 && choice("Show", MODES, view.mode, (mode) => act({ do: "go", mode })),
  ];
}

function crumbs(path, act) {
  const links = ["All", ...path].map((label, i) => button(label, `Go up to ${label}`, () => act({ do: "go", group: path.slice(0, i) })));
  return h("span.hv-choice", { role: "group", "aria-label": "Groups" }, links);
}
