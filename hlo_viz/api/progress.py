"""A progress bar for long work. Short work shows none."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from hlo_viz.ir.records import Progress

_QUIET_SECONDS = 2.0


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, start = bar.add_task(""), time.monotonic()

    def report(done: int, total: int, doing: str) -> None:
        bar.update(task, completed=done, total=total, description=doing)
        if time.monotonic() - start > _QUIET_SECONDS and (console.is_terminal or console.is_jupyter):
            bar.start()
            bar.refresh()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
