// Tensors as grids with a slice picker. Pointing at a folded cell highlights the cell that it came from.
import { h } from "./dom.js";

const CELL_COLOURS = { known: "blue", unknown: "faint", differs: "red", nan: "purple", infinite: "amber" };

export class Grids {
  constructor(act) {
    this.act = act;
    this.lit = null;
  }

  /** @param {number[] | undefined} picked The element that the user picked. */
  draw(tensors, picked) {
    const element = h("div.hv-tensors");
    element.append(...tensors.map((tensor) => this.grid(tensor, element, picked)));
    this.light(element);
    return element;
  }

  grid(tensor, all, picked) {
    const rows = tensor.rows.map((row) => h("tr", {}, row.map((cell) => this.cell(tensor, cell, all, picked))));
    const heading = h("div", {}, h("b", {}, tensor.title), ` [${tensor.shape}]`, !rows.length && " has no elements");
    return h("div.hv-tensor", { "data-grid": tensor.key }, heading, this.picker(tensor), h("table", {}, rows));
  }

  picker({ key, title, shape, at, extent }) {
    if (shape.every((size, axis) => size <= extent[axis])) return null;
    const axes = shape.map((size, axis) => {
      const step = extent[axis];
      if (size <= step) return h("span", {}, step > 1 ? ":" : "0");
      const onchange = (event) => this.act({ do: "move-grid", grid: key, at: at.with(axis, Number(event.target.value)) });
      const label = `${title}: ${step > 1 ? "first index" : "index"} along dimension ${axis}`;
      const value = Math.floor(at[axis] / step) * step;
      return [h("input", { type: "number", min: 0, max: size - 1, step, value, title: label, "aria-label": label, onchange }), step > 1 && "…"];
    });
    return h("div.hv-picker", {}, "[", axes.map((axis, i) => [i > 0 && ",", axis]), "]");
  }

  cell(tensor, { text, state, heat, at, tooltip, origin }, all, picked) {
    const strength = state === "known" ? 4 + 30 * heat : 28;
    const props = {
      style: `background: color-mix(in srgb, var(--hv-${CELL_COLOURS[state]}) ${strength}%, transparent)`,
      title: tooltip,
      "data-at": String(at),
      "data-state": state,
      "aria-current": tensor.selectable && String(picked) === String(at) && "true",
    };
    if (origin) {
      const point = () => this.point(all, origin);
      Object.assign(props, { tabindex: 0, "aria-label": `result [${at}] is ${text}`, onpointerenter: point, onfocus: point });
    }
    if (tensor.selectable) {
      const ask = () => this.act({ do: "pick-element", at });
      const onkeydown = (event) => event.key === "Enter" && ask();
      Object.assign(props, { tabindex: 0, role: "button", "aria-label": `Why is [${at}] ${text}?`, onclick: ask, onkeydown });
    }
    return h("td", props, text);
  }

  /** If the cell lies in another slice of the operand, its grid is moved to that slice. */
  point(all, origin) {
    const isNew = String(origin) !== String(this.lit);
    this.lit = origin;
    if (!this.light(all) && isNew) this.act({ do: "move-grid", grid: origin[0], at: origin[1] });
  }

  light(all) {
    all.querySelector(".hv-lit")?.classList.remove("hv-lit");
    const cell = this.lit && all.querySelector(`[data-grid="${this.lit[0]}"] [data-at="${this.lit[1]}"]`);
    cell?.classList.add("hv-lit");
    return cell;
  }
}
