// The graph panels. They pan and zoom together, and report clicks on what is drawn in them.
import { button, fill, h, svgElement } from "./dom.js";
import { MIN_FIT, enclosing, fitted, showsAll, sighting, zoomed } from "./camera.js";

const CAMERAS_KEPT = 50;
const DRAG_THRESHOLD = 4;

export class Stage {
  /** @param {(action: object) => void} act */
  constructor(act) {
    this.act = act;
    this.element = h("div.hv-stage");
    this.panels = [];
    this.camera = { x: 0, y: 0, scale: 1 };
    /** For each place where the user panned or zoomed, the camera and the size of the picture that it was for. */
    this.cameras = new Map();
    this.element.addEventListener("pointerdown", (event) => this.startDrag(event));
    this.element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.element.addEventListener("click", (event) => this.dragged || this.activate(event.target));
    this.element.addEventListener("dblclick", (event) => this.toggle(event.target));
    this.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && event.target instanceof SVGElement) this.activate(event.target);
    });
  }

  /** @param {string} place It stays the same while only notes, overlays or opened nodes change the picture. */
  show(frame, place) {
    const was = this.frame;
    const isSamePlace = place === this.place && frame.panels?.length === was.panels?.length;
    const isNew = frame.figure !== was?.figure;
    const before = isNew && isSamePlace ? this.rects("[data-node]") : null;
    Object.assign(this, { frame, place });
    if (isNew) this.draw(frame);
    this.markSelection();
    if (before) this.keepPlace(before);
    else if (!isSamePlace) {
      this.opened = null;
      this.refit();
    }
    const isOther = frame.view.selection !== was?.view.selection || frame.view.side !== was.view.side;
    if (isOther && isSamePlace) this.bringIntoSight([...this.rects(".hv-selected").values()][0]);
  }

  /** After a redraw of the same place, the node that was clicked stays where it was, and what is new comes into sight. */
  keepPlace(before) {
    const now = this.rects("[data-node]");
    const fresh = [...now].filter(([key]) => !before.has(key));
    const boxes = fresh.filter(([key]) => key.endsWith(" box"));
    const opened = enclosing((boxes.length ? boxes : fresh).map(([, rect]) => rect));
    const { selection, side } = this.frame.view;
    const fixed = [this.clicked, `${side} ${selection}`, ...now.keys()].find((key) => before.has(key) && now.has(key));
    const [space, isMoved] = [this.space(), this.cameras.has(this.place)];
    this.opened = opened ?? now.get(fixed);
    if (!space || !fixed) return this.fit();
    const { x, y, scale } = this.camera;
    const isTooLarge = boxes.length > 0 && (opened.width * scale > space.width || opened.height * scale > space.height);
    if (!isMoved && (isTooLarge || showsAll(fitted(space, this.frame.size, null, MIN_FIT), space, this.frame.size))) return this.fit();
    const [from, to] = [before.get(fixed), now.get(fixed)];
    this.setCamera({ scale, x: x + (from.x - to.x) * scale, y: y + (from.y - to.y) * scale }, isMoved);
    this.bringIntoSight(opened);
  }

  bringIntoSight(rect) {
    const space = this.space();
    if (rect && space && !showsAll(this.camera, space, this.frame.size)) this.setCamera(sighting(this.camera, space, rect), this.cameras.has(this.place));
  }

  draw({ figure, panels = [], legend = [], hollow, scale }) {
    const parsed = figure && new DOMParser().parseFromString(figure, "image/svg+xml").documentElement;
    this.panels = panels.map(({ side, title }, i) => {
      const graph = document.importNode(parsed.querySelector(`[data-panel="${i}"]`), true);
      const svg = svgElement("svg", { role: "group", "aria-label": title, "data-side": side });
      for (const key of ["font-family", "font-size"]) svg.setAttribute(key, parsed.getAttribute(key));
      svg.append(graph);
      for (const card of graph.querySelectorAll("[data-node]:not([data-box]), [data-group], [data-reveal]")) {
        const [label] = (card.querySelector("title")?.textContent ?? card.textContent).split("\n");
        Object.entries({ tabindex: 0, role: "button", "aria-label": label }).forEach((each) => card.setAttribute(...each));
      }
      return { side, svg, graph, element: h("div.hv-panel", {}, h("div.hv-panel-title", { title }, title), svg) };
    });
    const keys = legend.map(([mark, sign, colour]) =>
      h("span", {}, h("b", { style: `background: var(--hv-${colour})` }, sign), mark),
    );
    this.more = button("more lies outside: drag, or fit all", "Fit the whole picture (0)", () => this.fit(0), { hidden: true, "data-local": true });
    const footer = h("div.hv-legend", {}, this.more, scale && h("span", {}, h("span.hv-scale"), scale), keys, hollow && h("span", {}, h("b.hv-hollow"), hollow));
    fill(this.element, this.panels.map((panel) => panel.element), footer);
  }

  markSelection() {
    const { selection, side } = this.frame.view;
    const twins = this.frame.twins ?? {};
    const twin = side ? twins[selection] : Object.keys(twins).find((later) => twins[later] === selection);
    // Beside a listing there is room for one panel. Python then sends only one, but an offline page has both.
    const main = this.panels.find((panel) => selection && panel.side === side) ?? this.panels.at(-1);
    for (const panel of this.panels) {
      panel.element.classList.toggle("hv-second", panel !== main);
      for (const card of panel.graph.querySelectorAll("[data-group]")) card.classList.toggle("hv-selected", card.dataset.group === this.frame.holder);
      for (const card of panel.graph.querySelectorAll("[data-node]")) {
        const isTwin = panel.side !== side && card.dataset.node === twin;
        card.classList.toggle("hv-selected", panel.side === side && card.dataset.node === selection);
        card.classList.toggle("hv-twin", isTwin);
      }
    }
  }

  /** The figure to export, which is without the panel that a listing has displaced. */
  figure() {
    const { figure, view } = this.frame;
    const displaced = view.tab === "graph" ? -1 : this.panels.findIndex(({ element }) => element.matches(".hv-second"));
    if (displaced < 0) return figure;
    const parsed = new DOMParser().parseFromString(figure, "image/svg+xml");
    const frames = [...parsed.querySelectorAll("[data-panel]")].map((graph) => graph.parentElement);
    frames[1].setAttribute("transform", frames[0].getAttribute("transform"));
    frames[displaced].remove();
    return new XMLSerializer().serializeToString(parsed);
  }

  /** The size of a panel on screen, or nothing if none is shown. */
  space() {
    return this.panels.map(({ svg }) => svg.getBoundingClientRect()).find(({ width }) => width);
  }

  /** The rectangles of the cards and boxes that match, by side and name. A node's several boxes count as one. */
  rects(selector) {
    const entries = this.panels.flatMap(({ side, graph }) =>
      [...graph.querySelectorAll(`${selector} > [data-frame]`)].map((frame) => {
        const { node, group, box } = frame.parentElement.dataset;
        const rect = Object.fromEntries(["x", "y", "width", "height"].map((key) => [key, Number(frame.getAttribute(key))]));
        return [`${side} ${node ?? group}${box ? " box" : ""}`, rect];
      }),
    );
    const found = new Map();
    for (const [key, rect] of entries) found.set(key, enclosing([found.get(key) ?? rect, rect]));
    return found;
  }

  /** Puts the picture where the user last left it, or else fits it. */
  refit() {
    const kept = this.cameras.get(this.place);
    if (kept?.size === String(this.frame?.size)) this.setCamera(kept.camera, true);
    else this.fit();
  }

  /** `least` is the smallest scale allowed. Only the user asks for one at which text is hard to read. */
  fit(least = MIN_FIT) {
    const space = this.space();
    if (!space) return;
    this.cameras.delete(this.place);
    const camera = fitted(space, this.frame.size, this.interest(), least);
    this.setCamera(this.opened && !showsAll(camera, space, this.frame.size) ? sighting(camera, space, this.opened) : camera, least < MIN_FIT);
  }

  /** What to centre a large picture on: the selection, or else the middle of what is highlighted or marked, or else the top. */
  interest() {
    const downwards = (selector) => [...this.rects(selector).values()].sort((a, b) => a.y - b.y);
    const lit = (this.frame.highlighted ?? []).map((name) => `[data-node="${CSS.escape(name)}"]`);
    const marked = downwards(lit.length ? `:is(${lit})` : "[data-mark]:not([data-box])");
    return downwards(".hv-selected")[0] ?? marked[marked.length >> 1] ?? downwards("g")[0];
  }

  setCamera(camera, isUsers) {
    const { x, y, scale } = (this.camera = camera);
    for (const { graph } of this.panels) graph.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    if (isUsers) this.cameras.set(this.place, { camera, size: String(this.frame.size) });
    if (this.cameras.size > CAMERAS_KEPT) this.cameras.delete(this.cameras.keys().next().value);
    const space = this.space();
    if (space) this.more.hidden = showsAll(camera, space, this.frame.size);
  }

  pan(dx, dy) {
    this.setCamera({ ...this.camera, x: this.camera.x + dx, y: this.camera.y + dy }, true);
  }

  zoom(factor, at) {
    const space = this.space();
    if (space) this.setCamera(zoomed(this.camera, factor, at ?? { x: space.width / 2, y: space.height / 2 }), true);
  }

  /** Without Ctrl, the wheel scrolls the notebook until the viewer has the focus. */
  onWheel(event) {
    const svg = event.target.closest("svg");
    if (!svg || !(event.ctrlKey || event.metaKey || this.element.closest(".hv-root").matches(":focus-within"))) return;
    event.preventDefault();
    const { left, top } = svg.getBoundingClientRect();
    this.zoom(Math.exp(-event.deltaY / 500), { x: event.clientX - left, y: event.clientY - top });
  }

  startDrag(down) {
    this.dragged = false;
    if (down.button || !down.target.closest("svg")) return;
    const drag = new AbortController();
    let last = down;
    const move = (event) => {
      this.dragged ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > DRAG_THRESHOLD;
      if (!this.dragged) return;
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    };
    addEventListener("pointermove", move, { signal: drag.signal });
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => drag.abort(), { signal: drag.signal });
  }

  /** @returns {{name?: string, side: number} | null} */
  nodeAt(target) {
    const svg = target.closest("svg");
    return svg && { name: target.closest("[data-node]")?.dataset.node, side: Number(svg.dataset.side) };
  }

  activate(target) {
    const node = this.nodeAt(target);
    if (!node) return;
    this.clicked = `${node.side} ${node.name}`;
    const data = (key) => target.closest(`[data-${key}]`)?.dataset[key];
    if (data("group")) this.act({ do: "go", group: [...this.frame.view.group, data("group")] });
    else if (data("open")) this.act({ do: "toggle", ...node, opened: true });
    else if (data("reveal")) this.act({ do: "reveal", ...node, what: data("reveal"), drawn: this.drawn(node.side) });
    else this.act({ do: "select", ...node, name: node.name ?? null, element: JSON.parse(data("cell") ?? "null") });
  }

  toggle(target) {
    const node = this.nodeAt(target);
    if (node?.name) this.act({ do: "toggle", ...node, opened: !this.isOpen(node) });
  }

  cards(side, selector) {
    const graph = this.panels.find((panel) => panel.side === side)?.graph;
    return [...(graph?.querySelectorAll(selector) ?? [])].map((card) => card.dataset.node);
  }

  drawn(side) {
    return this.cards(side, "[data-node]");
  }

  isOpen({ name, side }) {
    return this.cards(side, "[data-box][data-node]").includes(name);
  }
}
