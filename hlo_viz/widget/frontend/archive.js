// The pictures and listings that an offline page holds, all of which were drawn in advance.

const PLACE_FIELDS = ["step", "mode", "level", "change", "part", "group", "opened", "overlay"];
const RESULTS_SHOWN = 50;

/** These keys must match `_key` in page.py. */
export function frameKey(place) {
  if (place.line) return JSON.stringify([place.step, place.line]);
  const shown = place.step < 0 || place.mode === "module" ? { mode: "module", level: null, change: null, part: 0 } : { group: [] };
  return JSON.stringify(PLACE_FIELDS.map((field) => ({ ...place, ...shown })[field]));
}

function listingKey({ step, mode, change }, tab, hasOwnText, page) {
  return JSON.stringify([step, tab, tab === "source" || step < 0 || mode === "module", tab === "text" && hasOwnText ? change : null, page]);
}

export function placeOf(key) {
  return Object.fromEntries(JSON.parse(key).map((value, i) => [PLACE_FIELDS[i], value]));
}

export class Archive {
  constructor({ frames, pool }) {
    Object.assign(this, { frames, pool });
  }

  has(place) {
    return frameKey(place) in this.frames;
  }

  frame(place) {
    return Object.fromEntries(Object.entries(this.frames[frameKey(place)] ?? {}).map(([field, i]) => [field, this.pool[i]]));
  }

  /** The places of a step's pictures, in the order in which they were drawn. */
  places(step) {
    return Object.keys(this.frames).filter((key) => key.startsWith(`[${step},`) && JSON.parse(key).length === PLACE_FIELDS.length).map(placeOf);
  }

  /** The pages of the text or the source that go with a picture, as far as the page has them. */
  listings(place, tab) {
    const [pages, hasOwnText] = [[], this.frame(place).own_text];
    for (let key; (key = listingKey(place, tab, hasOwnText, pages.length)) in this.frames; ) pages.push(this.pool[this.frames[key]]);
    return pages;
  }

  nodesAt(place) {
    return (this.frame(place).nodes ?? []).map(([side, , i]) => ({ ...this.pool[i], side, place }));
  }

  /** Every node that the pictures of a step draw, those at `place` first. */
  nodesOfStep(place) {
    const nodes = new Map();
    for (const node of [place, ...this.places(place.step)].flatMap((each) => this.nodesAt(each))) if (!nodes.has(node.name)) nodes.set(node.name, node);
    return [...nodes.values()];
  }

  search(place, query) {
    const name = query.trim().replace(/^%/, "");
    const words = name.toLowerCase().replaceAll("%", "").split(/\s+/);
    const found = this.nodesOfStep(place).filter((node) => {
      const text = `${node.name} ${node.op} ${node.type} ${node.scope} ${node.source?.place ?? ""} ${node.source?.text ?? ""}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const rank = (node) => 2 * (node.name === name) + node.name.includes(name);
    found.sort((a, b) => rank(b) - rank(a));
    return { query, results: found.slice(0, RESULTS_SHOWN), total: found.length, where: " in this step's pictures" };
  }
}
