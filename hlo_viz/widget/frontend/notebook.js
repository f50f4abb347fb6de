// The viewer in a notebook, where Python draws each frame.
import { Viewer } from "./viewer.js";

function render({ model, el }) {
  const life = new AbortController();
  const viewer = new Viewer(el, (action) => model.send(action), true, life.signal);
  let counting;
  const draw = () => {
    const tree = model.get("_tree");
    viewer.show(tree, model.get("_frame"));
    // Python counts the steps' changes a few at a time, between the user's actions.
    clearTimeout(counting);
    if (tree.counting) counting = setTimeout(() => model.send({ do: "count" }), 40);
  };
  const listeners = {
    "change:_tree": draw,
    "change:_frame": draw,
    "change:_busy": () => viewer.say(model.get("_busy"), true),
    "change:theme": () => viewer.setTheme(model.get("theme")),
    "msg:custom": (message) => viewer.say(message.error),
  };
  for (const [event, listener] of Object.entries(listeners)) model.on(event, listener);
  viewer.setTheme(model.get("theme"));
  draw();
  return () => {
    life.abort();
    clearTimeout(counting);
    for (const [event, listener] of Object.entries(listeners)) model.off(event, listener);
  };
}

export default { render };
