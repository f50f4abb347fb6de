"""The still copy of a viewer's picture, which is what a saved notebook keeps."""

from __future__ import annotations

from IPython.display import DisplayHandle, display

# A reopened notebook has no widget, and so not the viewer's style sheet. There, JupyterLab gives the output that says
# "model not found" the class `jupyter-widgets`. This hides that output, and shows a caption under the picture instead.
_DEAD = ".jp-OutputArea-child:has(> .jp-OutputArea-output.jupyter-widgets)"
_CAPTION = (
    f"<style>{_DEAD}:has(+ * + * .hv-still), .jp-OutputArea-child:has(.hv-still) {{ display: none }}"
    f"{_DEAD} + * + .jp-OutputArea-child:has(.hv-still) {{ display: table }}"
    f"{_DEAD} + * + * .hv-still::after"
    '{ content: "This is the picture that the viewer last showed. Run the cell to use the viewer." }</style>'
    '<small class="hv-still"></small>'
)


class Stills:
    """The outputs that follow each display of one viewer. The style sheet of a live viewer hides them."""

    def __init__(self) -> None:
        self._handle = DisplayHandle()
        self._svg, self._text = "", ""

    def display(self, svg: str, text: str) -> None:
        self._svg, self._text = svg, text
        self._handle.display({"image/svg+xml": svg, "text/plain": text}, raw=True)
        display({"text/html": _CAPTION, "text/plain": ""}, raw=True)

    def __bool__(self) -> bool:
        return bool(self._svg)

    def update(self, svg: str) -> None:
        if svg != self._svg:
            self._svg = svg
            self._handle.update({"image/svg+xml": svg, "text/plain": self._text}, raw=True)
