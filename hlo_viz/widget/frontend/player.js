// Play, which turns to the next change at a steady pace, and waits for each picture.

const PLAY_PAUSE = 1300;

export class Player {
  constructor(viewer) {
    this.viewer = viewer;
  }

  get isPlaying() {
    return !!this.timer;
  }

  toggle() {
    if (this.isPlaying) this.stop();
    else {
      if (!this.viewer.frame.next) this.viewer.act({ do: "turn", way: "first" });
      this.timer = setInterval(() => this.advance(), PLAY_PAUSE);
    }
    this.viewer.keepingFocus(() => this.viewer.showBar());
  }

  advance() {
    if (this.viewer.isBehind) return;
    if (this.viewer.frame.next) this.viewer.act({ do: "turn", way: "next" });
    else this.toggle();
  }

  stop() {
    clearInterval(this.timer);
    this.timer = null;
  }
}
