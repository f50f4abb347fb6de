// Follows the page's light or dark theme, and exports a figure in literal colours.
/* global THEMES */

export function pageTheme() {
  const { dataset, classList } = document.body;
  if (dataset.jpThemeLight) return dataset.jpThemeLight === "false" ? "dark" : "light";
  if (dataset.vscodeThemeKind) return classList.contains("vscode-light") ? "light" : "dark";
  return matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
}

/** @param {string} wanted A theme's name, or "auto". */
export function applyTheme(root, wanted) {
  const name = wanted === "auto" ? pageTheme() : wanted;
  root.dataset.theme = name;
  for (const [key, colour] of Object.entries(THEMES[name])) root.style.setProperty(`--hv-${key}`, colour);
}

export function watchTheme(changed, signal) {
  const observer = new MutationObserver(changed);
  observer.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
}

export function exportFigure(figure, theme, name) {
  const literal = figure.replace(/="var\(--hv-([\w-]+)\)"/g, (_, key) => `="${THEMES[theme][key]}"`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([literal], { type: "image/svg+xml" }));
  link.download = `${name.replace(/[^\w.-]+/g, "_")}.svg`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
