// Puts the viewer together. It draws the frames that it is given, and reports what the user does.
import { button, fill, h, keepInSight } from "./dom.js";
import { applyTheme, exportFigure, watchTheme } from "./theme.js";
import { Stage } from "./stage.js";
import { OUTCOME_SIGNS, Tree } from "./tree.js";
import { Toolbar } from "./toolbar.js";
import { changeBar } from "./bar.js";
import { Grids } from "./tensor.js";
import { passLists, story } from "./story.js";
import { inspector } from "./inspector.js";
import { sourceListing, textListing } from "./listings.js";
import { onShortcut, shortcutList } from "./keys.js";

const PLAY_PAUSE = 1300;
const RESIZE_PAUSE = 120;
const WIDE = 1400;

export class Viewer {
  /**
   * @param {(action: object) => void} send Sends an action. Its receiver calls `show` with the next frame.
   * @param {boolean} isLive Whether Python is there to answer.
   * @param {AbortSignal} signal Aborts when the view is removed.
   */
  constructor(parent, send, isLive, signal) {
    Object.assign(this, { send, isLive, wantedTheme: "auto" });
    const act = (this.act = (action) => {
      this.say("");
      send(action);
    });
    const commands = { export: () => this.export(), help: () => this.help(), fullScreen: () => this.fullScreen() };
    this.toolbar = new Toolbar(act, commands, isLive);
    this.passes = new Tree(act);
    this.stage = new Stage(act);
    this.grids = new Grids(act);
    this.shortcuts = h("div.hv-help", { role: "dialog", "aria-label": "Keyboard shortcuts", hidden: true });
    for (const part of ["banner", "listing", "bar", "story", "inspector", "status"]) this[part] = h(`div.hv-${part}`);
    this.status.setAttribute("role", "status");
    this.listing.tabIndex = 0;
    const main = h("div.hv-main", {}, this.listing, this.stage.element, this.status, this.shortcuts);
    const props = { tabindex: 0, role: "application", "aria-label": "Compiler trace", "data-lm-suppress-shortcuts": "true" };
    const details = h("div.hv-details", {}, this.story, this.inspector);
    this.root = h("div.hv-root", props, this.toolbar.element, this.banner, this.passes.element, main, this.bar, details);
    this.root.addEventListener("keydown", (event) => onShortcut(this, event));
    parent.append(this.root);

    this.setTheme("auto");
    watchTheme(() => this.setTheme(this.wantedTheme), signal);
    const observer = new ResizeObserver(() => requestAnimationFrame(() => this.resized()));
    observer.observe(main);
    signal.addEventListener("abort", () => {
      observer.disconnect();
      [this.player, this.resizing].forEach(clearTimeout);
    });
  }

  setTheme(name) {
    applyTheme(this.root, (this.wantedTheme = name));
  }

  show(tree, frame) {
    const focus = this.root.contains(document.activeElement) ? document.activeElement : null;
    const isNewFrame = frame !== this.frame;
    Object.assign(this, { tree, frame });
    this.root.classList.toggle("hv-no-passes", !tree.steps.length);
    this.passes.show(tree, frame.view.step);
    this.showBanner();
    if (isNewFrame) this.showFrame();
    this.restoreFocus(focus);
  }

  showFrame() {
    const { frame, act } = this;
    this.root.dataset.tab = frame.error ? "text" : frame.view.tab;
    this.root.dataset.step = frame.view.step;
    this.toolbar.show(this.tree, frame);
    fill(this.shortcuts, shortcutList(frame));
    this.showListing();
    this.stage.show(frame);
    this.showBar();
    fill(this.story, frame.error ? [] : story(frame, act, this.grids));
    const { node } = frame;
    const state = node && { isOpen: this.stage.isOpen(node), isDrawn: this.stage.drawn(node.side).includes(node.name), isLive: this.isLive };
    fill(this.inspector, node ? inspector(node, act, this.grids, state) : passLists(frame, act));
    if (node?.name !== this.inspected) this.inspector.scrollTop = 0;
    this.inspected = node?.name;
    if (!node && !frame.declined?.length) keepInSight(this.inspector, this.inspector.querySelector("[aria-current]"));
  }

  showListing() {
    const { error, text, source, view } = this.frame;
    const content = error ? h("p.hv-error", { role: "alert" }, error) : text ? textListing(text, view, this.act) : source && sourceListing(source, view, this.act);
    fill(this.listing, content);
    const place = `${view.tab} ${view.step} ${view.text_page}`;
    if (text && place !== this.listed) this.listing.scrollTo(0, 0);
    this.listed = place;
  }

  showBar() {
    fill(this.bar, changeBar(this.frame, this.act, { turn: (way) => this.turn(way), play: () => this.play(), playing: !!this.player }));
  }

  showBanner() {
    const { notes, verdict } = this.tree;
    const outcome = verdict && h("p.hv-outcome", { "data-outcome": verdict.outcome }, h("b", {}, OUTCOME_SIGNS[verdict.outcome]), " ", verdict.sentence);
    const nan = this.tree.nan && h("p.hv-nan", {}, this.tree.nan, " ", button("Show", "Go to where the NaN was born", () => this.act({ do: "nan" })));
    fill(this.banner, outcome, nan, notes.map((note) => h("p", {}, note)));
  }

  /** A redraw replaces the controls, so this moves the keyboard focus to the new copy of the focused one. */
  restoreFocus(was) {
    if (!was || was.isConnected) return;
    const label = was.getAttribute("aria-label");
    const twin = !was.matches(".hv-pass") && [...this.root.querySelectorAll("[aria-label]:not(:disabled)")].find((each) => each.getAttribute("aria-label") === label);
    (twin || this.root).focus({ preventScroll: true });
  }

  /** Shows a line over the graph, for work in progress or for an action that failed. */
  say(text, isBusy = false) {
    // The end of some work does not clear its error, and a new action does not clear work in progress.
    if (!text && String(isBusy) !== this.status.dataset.busy) return;
    this.status.dataset.busy = String(isBusy && !!text);
    fill(this.status, text && [h("span", {}, isBusy ? `${text}…` : text), isBusy && button("Stop", "Stop this work", () => this.send({ do: "stop" }))]);
  }

  resized() {
    this.root.classList.toggle("hv-wide", this.root.offsetWidth >= WIDE);
    this.stage.fit();
    if (this.tree) keepInSight(this.passes.list, this.passes.list.querySelector("[aria-current]"));
    clearTimeout(this.resizing);
    this.resizing = setTimeout(() => {
      const size = this.stage.size();
      if (!this.isLive || !size.width || JSON.stringify(size) === this.sentSize) return;
      this.sentSize = JSON.stringify(size);
      this.send({ do: "resize", ...size });
    }, RESIZE_PAUSE);
  }

  /** Key presses may come faster than frames, so each one counts from the last step that was requested. */
  stepBy(steps) {
    const from = performance.now() - this.steppedAt < 600 ? this.steppedTo : this.frame.view.step;
    const step = Math.max(-1, Math.min(this.tree.steps.length - 1, from + steps));
    Object.assign(this, { steppedAt: performance.now(), steppedTo: step });
    if (step !== from) this.act({ do: "go", step });
  }

  turn(way) {
    const [change, part] = this.frame[way] ?? [];
    if (change !== undefined) this.act({ do: "go", change, part });
  }

  play() {
    const stop = () => {
      clearInterval(this.player);
      this.player = null;
    };
    if (this.player) stop();
    else {
      if (!this.frame.next) this.act({ do: "go", change: 0, part: 0 });
      this.player = setInterval(() => {
        if (this.frame.next) return this.turn("next");
        this.play();
      }, PLAY_PAUSE);
    }
    const focus = this.root.contains(document.activeElement) ? document.activeElement : null;
    this.showBar();
    this.restoreFocus(focus);
  }

  escape() {
    if (!this.shortcuts.hidden) this.help();
    else if (!this.toolbar.clear()) this.act({ do: "select", name: null });
    this.root.focus({ preventScroll: true });
  }

  export() {
    const pass = this.tree.steps[this.frame.view.step]?.name ?? "input";
    if (this.frame.figure) exportFigure(this.frame.figure, this.root.dataset.theme, `${this.tree.name}.${pass}`);
  }

  help() {
    this.shortcuts.hidden = !this.shortcuts.hidden;
  }

  fullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else this.root.requestFullscreen();
  }
}
