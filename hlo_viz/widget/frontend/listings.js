// The Text and Source views.
import { button, h } from "./dom.js";

const SIGN_NAMES = { "+": "added", "-": "removed", "@": "gap" };

export function textListing({ lines, page, pages }, view, act) {
  const rows = lines.map(([sign, text, name]) => {
    const side = sign === "-" ? 0 : 1;
    const select = () => name && !String(getSelection()) && act({ do: "select", name, side });
    const isSelected = name === view.selection && side === view.side;
    const props = { "data-sign": SIGN_NAMES[sign], "aria-current": isSelected && "true", onclick: select };
    return h("div", props, sign === "@" ? "⋯" : `${sign === "-" ? "−" : sign} ${text}`);
  });
  const turn = (text, by) => button(text, text, () => act({ do: "go", text_page: page + by }));
  return [page > 0 && turn("Earlier lines", -1), rows, page + 1 < pages && turn(`More lines (page ${page + 1} of ${pages})`, 1)];
}

export function sourceListing(files, view, act) {
  if (!files.length) return h("p.hv-hint", {}, "This module has no source positions.");
  return files.map(({ file, title, lines }) => [
    h("h4", { title: file }, title),
    lines.map(([number, text]) => {
      const isCurrent = view.line?.[0] === file && view.line[1] === number;
      const content = [h("i", {}, number), h("code", {}, text.trim() || "(the file is not at hand)")];
      const light = () => act({ do: "go", line: isCurrent ? null : [file, number] });
      return button(content, `Line ${number}: ${text.trim()}`, light, { class: "hv-line", "aria-current": isCurrent && "true" });
    }),
  ]);
}
