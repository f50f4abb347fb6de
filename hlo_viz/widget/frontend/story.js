// What the pass is for and what it did: a pattern's docstring and code, a fold's values, its refusals and its changes.
import { button, h } from "./dom.js";

const FITS_THE_BAR = 30;

export function story(frame, act, grids) {
  if (frame.fold?.length) return [grids.draw(frame.fold)];
  if (frame.pattern) {
    const { name, doc, code } = frame.pattern;
    return [h("p.hv-doc", {}, h("b", {}, name), " ", doc), code && h("pre.hv-code", { tabindex: 0, "aria-label": "The pattern's source" }, code)];
  }
  return [frame.summary?.length > FITS_THE_BAR && h("p", {}, h("b", {}, frame.summary)), h("p.hv-about", {}, frame.about)];
}

/** What the inspector's space holds while no node is selected. */
export function passLists(frame, act) {
  const { changes = [], declined = [], view } = frame;
  const refusals = declined.map(([pattern, name, reason, side]) =>
    button([h("b", {}, name), ` ${reason} `, h("i", {}, pattern)], `Show ${name}, which ${pattern} declined`, () => act({ do: "show", name, side })),
  );
  const turnTo = (change) => () => act({ do: "go", change, part: 0 });
  const rows = changes.map(([i, summary]) =>
    button([h("i", {}, `${i + 1} `), summary], `${i + 1}: ${summary}`, turnTo(i), { "aria-current": frame.turns && i === view.change && "true" }),
  );
  const [first, end] = changes.length ? [changes[0][0], changes.at(-1)[0] + 1] : [0, 0];
  const more = (count, words, change) => count > 0 && button(`${count.toLocaleString("en")} ${words} ${view.mode}…`, `Go to the ${words} ${view.mode}`, turnTo(change));
  return [
    (frame.pattern || frame.fold?.length > 0) && frame.about && h("p.hv-about", {}, frame.about),
    refusals.length > 0 && [h("h4", {}, "Declined"), h("div.hv-list.hv-wrap", {}, refusals, frame.more_declined > 0 && `and ${frame.more_declined} more`)],
    rows.length > 0 && h("div.hv-list", {}, more(first, "earlier", first - 1), rows, more(frame.total - end, "more", end)),
    !rows.length && !refusals.length && h("p.hv-hint", {}, "Click a node to inspect it, or a group to go into it."),
  ];
}
