"""A progress bar that appears only when the work takes more than a couple of seconds."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

from hlo_viz.ir.records import Progress

_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.2


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    description = progress.TextColumn("{task.description}", markup=False)
    columns = description, progress.BarColumn(), progress.TaskProgressColumn()
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, due = bar.add_task(""), time.monotonic() + _QUIET_SECONDS
    output: Any = None

    def report(done: int, total: int, doing: str) -> None:
        nonlocal due, output
        bar.update(task, completed=done, total=total, description=doing)
        if time.monotonic() < due:
            return
        due = time.monotonic() + _REDRAW_SECONDS
        if console.is_jupyter:
            # Rich's own live display is a widget, which a saved notebook would show as "model not found".
            from IPython.display import display

            output = output or display({"text/plain": ""}, raw=True, display_id=True)
            output.update(bar.get_renderable())
        elif console.is_terminal:
            bar.start()

    try:
        yield report
    finally:
        if output is not None:
            output.update({"text/plain": ""}, raw=True)
        if bar.live.is_started:
            bar.stop()
