"""Copies the lessons to a working folder and opens JupyterLab on the first."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import chdir
from importlib.resources import files
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from hlo_viz.output import write_file


def copy_lessons(folder: Path) -> list[Path]:
    """Copies the lessons to `folder` and returns their paths in order. A lesson that is already there is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    lessons = [file for file in files("hlo_viz_lessons").iterdir() if file.name.endswith(".ipynb")]
    for lesson in lessons:
        if not os.path.lexists(folder / lesson.name):
            write_file(folder / lesson.name, lesson.read_bytes())
            # Jupyter shows the stored pictures only of a notebook that it trusts.
            NotebookNotary().sign(nbformat.reads(lesson.read_text(encoding="utf-8"), as_version=4))
    return sorted(folder / lesson.name for lesson in lessons)


def open_lab(folder: Path, jupyter_args: Sequence[str]) -> None:
    """Runs JupyterLab on the first lesson, and returns when JupyterLab is shut down."""
    from jupyterlab.labapp import LabApp

    first = copy_lessons(folder)[0]
    offline = "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.news_url=None"
    with chdir(folder):
        LabApp.launch_instance([f"--LabApp.default_url=/lab/tree/{first.name}", *offline, *jupyter_args])
