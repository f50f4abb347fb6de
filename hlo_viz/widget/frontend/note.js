// The box for a node's note. It outlives redraws and sends its text as it is typed, so that none of the text is lost.
import { h } from "./dom.js";

const NOTE_PAUSE = 300;

export class NoteEditor {
  constructor(send) {
    this.send = send;
    this.input = h("input", { placeholder: "Pin a note to this node", "aria-label": "Note on this node" });
    this.element = h("div.hv-note", { hidden: true }, this.input);
    this.input.addEventListener("input", () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.flush(), NOTE_PAUSE);
    });
    this.input.addEventListener("change", () => this.flush());
  }

  /** Sends what has been typed since it was last sent. */
  flush() {
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.timer = null;
    this.send({ do: "note", name: this.node.name, at: this.node.at, text: this.input.value });
  }

  /** @param {boolean} isBehind Whether the kernel has actions to answer, so that the node's note may be out of date. */
  show(node, isBehind) {
    const isSame = node?.name === this.node?.name && node?.at === this.node?.at;
    const isTyping = this.timer || this.input.matches(":focus");
    // While the user types, the box stays with its node, even if an earlier key press now moves the viewer on.
    if (isTyping && (isSame || this.input.matches(":focus"))) return;
    this.flush();
    if (!(isSame && isBehind)) this.input.value = node?.note ?? "";
    this.node = node;
    this.element.hidden = !node;
  }
}
