// The line over the graph: why an action failed, or what the viewer is waiting for.
import { button, counted, fill, h } from "./dom.js";

const PATIENCE = 250; // A wait that is shorter than this many milliseconds is not announced.
const LOST = "The kernel has stopped or restarted, so this picture cannot change. You can still zoom and export it. Run the cell again for a new viewer.";

export class Status {
  constructor(stop) {
    Object.assign(this, { stop, message: null, activity: {} });
    this.element = h("div.hv-status", { role: "status" });
  }

  /** @param {string | Node[] | null} message It stays until the next action. */
  say(message) {
    this.message = message;
    this.draw();
  }

  /** @param {{waiting: number, work: string, isLost: boolean}} activity */
  follow({ waiting, work, isLost }) {
    this.activity = { waiting, work, isLost };
    if (waiting || work) this.timer ??= setTimeout(() => this.draw((this.isOverdue = true)), PATIENCE);
    else this.rest();
    this.draw();
  }

  rest() {
    clearTimeout(this.timer);
    Object.assign(this, { timer: null, isOverdue: false });
  }

  draw() {
    const { waiting, work, isLost } = this.activity;
    const wait = work ? `${work}…` : `Waiting for the kernel, which has ${counted(waiting ?? 0, "action")} to answer…`;
    const shown = isLost ? LOST : this.message || (this.isOverdue && wait);
    if (shown === this.shown) return;
    this.shown = shown;
    const dismiss = shown === this.message && button("×", "Dismiss this message", () => this.say(null));
    fill(this.element, shown && [h("span", {}, shown), dismiss || (work && button("Stop", "Stop this work", this.stop))]);
  }
}
