// Builds elements. Strings become text nodes, so the user's text is never parsed as markup.

/**
 * @param {string} tag With classes after dots: "div.hv-row".
 * @param {Record<string, any>} props Attributes, and listeners named on…
 * @returns {HTMLElement}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(props)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}

/** Replaces an element's children, skipping those that a condition left empty. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** @returns {SVGElement} */
export function svgElement(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

/** `label` is read aloud and shown on hover, and is how focus finds the button again after a redraw. */
export function button(text, label, onclick, props = {}) {
  return h("button", { type: "button", title: label, "aria-label": label, onclick, ...props }, text);
}

/** A row of buttons of which one is pressed. `options` holds [value, text, label]. */
export function choice(label, options, current, choose) {
  const buttons = options.map(([value, text, hint]) =>
    button(text, hint, () => choose(value), { "aria-pressed": String(value === current) }),
  );
  return h("span.hv-choice", { role: "group", "aria-label": label }, buttons);
}

/** Scrolls `list` to show a row. scrollIntoView would scroll the notebook too. */
export function keepInSight(list, row) {
  if (!row) return;
  const [outer, inner] = [list.getBoundingClientRect(), row.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) list.scrollTop += inner.top - outer.top - outer.height / 2;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
