"""Runs slow work on a separate thread, so that the kernel keeps responding."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hlo_viz.errors import HloVizError

SetStatus = Callable[[str], None]
"""Shows the user what the work is doing now. It raises an exception if the work has been cancelled."""


class _Cancelled(Exception):
    pass


class Background:
    """Runs one task at a time. Starting a task cancels any that is waiting or running."""

    def __init__(self, on_status: Callable[[], None], on_error: Callable[[str], None]) -> None:
        self.status = ""
        self._on_status, self._on_error = on_status, on_error
        self._thread = ThreadPoolExecutor(1)
        self._cancelled = threading.Event()

    def start(self, status: str, work: Callable[[SetStatus], None]) -> None:
        self._cancelled.set()
        cancelled = self._cancelled = threading.Event()

        def set_status(status: str) -> None:
            if cancelled.is_set():
                raise _Cancelled
            self._report(status)

        def run() -> None:
            try:
                set_status(status)
                work(set_status)
            except _Cancelled:
                return
            except Exception as error:  # This thread has no cell to print in, so the viewer shows the error.
                self._on_error(str(error) if isinstance(error, HloVizError) else repr(error))
            if not cancelled.is_set():
                self._report("")

        set_status(status)
        self._thread.submit(run)

    def stop(self) -> None:
        """Cancels the task without waiting for it. A running task ends when it next reports its status."""
        self._cancelled.set()
        if self.status:
            self._thread.shutdown(wait=False)
            self._thread = ThreadPoolExecutor(1)
            self._report("")

    def _report(self, status: str) -> None:
        self.status = status
        self._on_status()
