// Where a picture lies in its panel. All rectangles are {x, y, width, height}, in the picture's own units.

export const MIN_FIT = 10 / 11; // The smallest text is 11 units high, and must open at 10 pixels or more.
const MAX_FIT = 1.25;
const SIGHT_MARGIN = 14;

export function enclosing(rects) {
  if (!rects.length) return null;
  const [x, y] = [Math.min(...rects.map((r) => r.x)), Math.min(...rects.map((r) => r.y))];
  const [right, bottom] = [Math.max(...rects.map((r) => r.x + r.width)), Math.max(...rects.map((r) => r.y + r.height))];
  return { x, y, width: right - x, height: bottom - y };
}

/** The camera that shows all of a picture. If that needs a scale below `least`, it is centred on `interest`. */
export function fitted(space, [width, height], interest, least) {
  const scale = Math.max(least, Math.min(MAX_FIT, space.width / width, space.height / height));
  const offset = (room, length, middle) => (length <= room + 1 ? (room - length) / 2 : Math.min(0, Math.max(room - length, room / 2 - middle)));
  const middle = (start, length) => (interest ? (interest[start] + interest[length] / 2) * scale : 0);
  return { scale, x: offset(space.width, width * scale, middle("x", "width")), y: offset(space.height, height * scale, middle("y", "height")) };
}

/** The camera, moved as little as it takes to show a rectangle. One that is too large is shown from its top. */
export function sighting({ x, y, scale }, space, rect) {
  const shifted = (offset, start, length, room) => {
    const [low, high] = [SIGHT_MARGIN - start * scale, room - SIGHT_MARGIN - (start + length) * scale];
    return Math.max(low, Math.min(high, offset));
  };
  const isTooWide = rect.width * scale > space.width - 2 * SIGHT_MARGIN;
  return {
    scale,
    x: isTooWide ? space.width / 2 - (rect.x + rect.width / 2) * scale : shifted(x, rect.x, rect.width, space.width),
    y: shifted(y, rect.y, rect.height, space.height),
  };
}

export function zoomed(camera, factor, { x, y }) {
  const ratio = Math.min(4, Math.max(0.05, camera.scale * factor)) / camera.scale;
  return { scale: camera.scale * ratio, x: x - (x - camera.x) * ratio, y: y - (y - camera.y) * ratio };
}

export function showsAll({ x, y, scale }, space, [width, height]) {
  const slack = 12;
  return x >= -slack && y >= -slack && x + width * scale <= space.width + slack && y + height * scale <= space.height + slack;
}
