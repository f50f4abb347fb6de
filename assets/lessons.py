"""Runs the lessons, and stores the outputs that a reader without a kernel needs."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook: nbformat.NotebookNode, folder: Path) -> None:
    resources = {"metadata": {"path": str(folder)}}
    NotebookClient(notebook, timeout=600, store_widget_state=False, record_timing=False, resources=resources).execute()


def _is_worth_keeping(output: nbformat.NotebookNode) -> bool:
    """False for a widget, which once stored would only say "model not found", its caption, and a progress bar."""
    data = output.get("data", {})
    return WIDGET not in data and data != {"text/plain": ""} and "hv-still" not in data.get("text/html", "")


def refresh(path: Path, scratch: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    execute(notebook, scratch)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _is_worth_keeping(output)]
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
