// The graph panels. They pan and zoom together, and report clicks on what is drawn in them.
import { button, fill, h, svgElement } from "./dom.js";

const MIN_FIT = 10 / 11; // The smallest text is 11 units high, and must open at 10 pixels or more.
const MAX_FIT = 1.25;
const DRAG_THRESHOLD = 4;

export class Stage {
  /** @param {(action: object) => void} act */
  constructor(act) {
    this.act = act;
    this.element = h("div.hv-stage");
    this.panels = [];
    this.camera = { x: 0, y: 0, scale: 1 };
    this.element.addEventListener("pointerdown", (event) => this.startDrag(event));
    this.element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.element.addEventListener("click", (event) => this.dragged || this.activate(event.target));
    this.element.addEventListener("dblclick", (event) => this.toggle(event.target));
    this.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && event.target instanceof SVGElement) this.activate(event.target);
    });
  }

  show(frame) {
    const isNew = frame.figure !== this.frame?.figure;
    this.frame = frame;
    if (isNew) this.draw(frame);
    this.markSelection();
    if (isNew) this.fit();
  }

  draw({ figure, panels = [], legend = [], scale }) {
    const parsed = figure && new DOMParser().parseFromString(figure, "image/svg+xml").documentElement;
    this.panels = panels.map(({ side, title }, i) => {
      const graph = document.importNode(parsed.querySelector(`[data-panel="${i}"]`), true);
      const svg = svgElement("svg", { role: "group", "aria-label": title, "data-side": side });
      for (const key of ["font-family", "font-size"]) svg.setAttribute(key, parsed.getAttribute(key));
      svg.append(graph);
      for (const card of graph.querySelectorAll("[data-node]:not([data-box]), [data-group], [data-reveal]")) {
        const label = card.querySelector("title")?.textContent ?? card.textContent;
        Object.entries({ tabindex: 0, role: "button", "aria-label": label }).forEach((each) => card.setAttribute(...each));
      }
      return { side, svg, graph, element: h("div.hv-panel", {}, h("div.hv-panel-title", { title }, title), svg) };
    });
    const keys = legend.map(([mark, sign, colour]) =>
      h("span", {}, h("b", { style: `background: var(--hv-${colour})` }, sign), mark),
    );
    this.more = button("more lies outside: drag, or fit all", "Fit the whole picture (0)", () => this.fit(0), { hidden: true });
    const footer = h("div.hv-legend", {}, this.more, scale && h("span", {}, h("span.hv-scale"), scale), keys);
    fill(this.element, this.panels.map((panel) => panel.element), footer);
  }

  markSelection() {
    const { selection, side } = this.frame.view;
    const twins = this.frame.twins ?? {};
    const twin = side ? twins[selection] : Object.keys(twins).find((later) => twins[later] === selection);
    for (const panel of this.panels) {
      for (const card of panel.graph.querySelectorAll("[data-node]")) {
        const isTwin = panel.side !== side && card.dataset.node === twin;
        card.classList.toggle("hv-selected", panel.side === side && card.dataset.node === selection);
        card.classList.toggle("hv-twin", isTwin);
      }
    }
  }

  /** The space for the picture. Python needs it to decide how much to draw. */
  size() {
    const { width, height } = this.element.parentElement.getBoundingClientRect();
    return { width: Math.round(width), height: Math.round(height - 40) };
  }

  fit(least = MIN_FIT) {
    const space = this.panels[0]?.svg.getBoundingClientRect();
    if (!space?.width) return;
    const [width, height] = this.frame.size;
    const scale = Math.max(least, Math.min(MAX_FIT, space.width / width, space.height / height));
    const centre = this.centreOfInterest() ?? { x: 0, y: 0 };
    const offset = (space, length, middle) =>
      length <= space + 1 ? (space - length) / 2 : Math.min(0, Math.max(space - length, space / 2 - middle));
    this.camera = {
      scale,
      x: offset(space.width, width * scale, centre.x * scale),
      y: offset(space.height, height * scale, centre.y * scale),
    };
    this.more.hidden = width * scale <= space.width + 12 && height * scale <= space.height + 12;
    this.applyCamera();
  }

  /** The point to centre a large picture on: the selection, or else the middle of the change, or else the top. */
  centreOfInterest() {
    const centres = (selector) =>
      this.panels
        .flatMap((panel) => [...panel.graph.querySelectorAll(`${selector} > [data-frame]`)].map((frame) => frame.getBBox()))
        .map(({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 }))
        .sort((a, b) => a.y - b.y);
    const marked = centres("[data-mark]:not([data-box])");
    return centres(".hv-selected")[0] ?? marked[marked.length >> 1] ?? centres("g")[0];
  }

  applyCamera() {
    const { x, y, scale } = this.camera;
    for (const { graph } of this.panels) graph.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  pan(dx, dy) {
    this.camera.x += dx;
    this.camera.y += dy;
    this.applyCamera();
  }

  zoom(factor, at) {
    const space = this.panels[0]?.svg.getBoundingClientRect();
    if (!space) return;
    const { x, y } = at ?? { x: space.width / 2, y: space.height / 2 };
    const camera = this.camera;
    const ratio = Math.min(4, Math.max(0.05, camera.scale * factor)) / camera.scale;
    this.camera = { scale: camera.scale * ratio, x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio };
    this.applyCamera();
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
