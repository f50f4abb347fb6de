// The link to the kernel. It knows which actions the kernel has yet to answer, and whether the kernel is still there.

const ENDINGS = ["restarting", "autorestarting", "terminating", "dead"];

export class Connection {
  /** @param {() => void} changed Called whenever `waiting`, `work` or `isLost` may have changed. */
  constructor(model, element, changed, signal) {
    Object.assign(this, { model, changed, prefix: Math.random().toString(36).slice(2), sent: 0, pending: [], isLost: false });
    const listen = (event, listener) => {
      model.on(event, listener);
      signal.addEventListener("abort", () => model.off(event, listener));
    };
    listen("change:_answered", () => {
      this.pending.splice(0, this.pending.findIndex(({ id }) => id === model.get("_answered")) + 1);
      changed();
    });
    listen("change:_busy", changed);

    // ipywidgets marks a widget's element when its link is cut. Only the kernel's own status tells of a crash.
    const checkLink = () => queueMicrotask(() => this.setLost(this.hasEnded || !!element.closest(".jupyter-widgets-disconnected")));
    listen("comm_live_update", checkLink);
    const kernel = model.widget_manager?.kernel;
    const end = () => this.setLost((this.hasEnded = true));
    const onStatus = (_, status) => ENDINGS.includes(status) && end();
    kernel?.statusChanged?.connect(onStatus);
    kernel?.disposed?.connect(end);
    signal.addEventListener("abort", () => {
      kernel?.statusChanged?.disconnect(onStatus);
      kernel?.disposed?.disconnect(end);
    });
    checkLink();
  }

  /** How many of the user's actions the kernel has not answered. */
  get waiting() {
    return this.pending.filter(({ isOwn }) => isOwn).length;
  }

  /** What the kernel is doing in the background. */
  get work() {
    return this.isLost ? "" : (this.model.get("_busy") ?? "");
  }

  /** @param {boolean} isOwn Whether the user asked for it, and so is waiting for it. */
  send(action, isOwn) {
    if (this.isLost) return;
    const id = `${this.prefix}:${++this.sent}`;
    this.pending.push({ id, isOwn });
    try {
      this.model.send({ ...action, id });
    } catch {
      this.setLost(true);
    }
    this.changed();
  }

  setLost(isLost) {
    if (isLost === this.isLost) return;
    Object.assign(this, { isLost, pending: [] });
    this.changed();
  }
}
