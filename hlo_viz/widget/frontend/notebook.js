// The viewer in a notebook, where Python draws each frame.
import { Connection } from "./connection.js";
import { Viewer } from "./viewer.js";

const COUNTING_PAUSE = 30;
const COUNTING_PAUSE_AFTER_ACTION = 700;

function render({ model, el }) {
  const life = new AbortController();
  let [counting, actedAt] = [null, -Infinity];
  const onChange = () => {
    viewer.setActivity(connection);
    // Python counts the steps' ops a few at a time, and only while the user is not asking for anything.
    clearTimeout(counting);
    if (connection.pending.length || connection.work || !model.get("_tree")?.counting) return;
    const pause = Math.max(COUNTING_PAUSE, actedAt + COUNTING_PAUSE_AFTER_ACTION - performance.now());
    counting = setTimeout(() => connection.send({ do: "count" }, false), pause);
  };
  const send = (action, isOwn) => {
    if (isOwn) actedAt = performance.now();
    connection.send(action, isOwn);
  };
  const connection = new Connection(model, el, onChange, life.signal);
  const viewer = new Viewer(el, send, true, life.signal);
  const draw = () => {
    const [tree, frame] = [model.get("_tree"), model.get("_frame")];
    if (tree?.steps && frame?.view) viewer.show(tree, frame);
    onChange();
  };
  const listeners = {
    "change:_tree": draw,
    "change:_frame": draw,
    "change:theme": () => viewer.setTheme(model.get("theme")),
    "msg:custom": (message) => viewer.complain(message),
  };
  for (const [event, listener] of Object.entries(listeners)) model.on(event, listener);
  viewer.setTheme(model.get("theme") ?? "auto");
  draw();
  return () => {
    life.abort();
    clearTimeout(counting);
    for (const [event, listener] of Object.entries(listeners)) model.off(event, listener);
  };
}

export default { render };
