"""Slow work on a thread of its own, so that the kernel goes on answering."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hlo_viz.errors import HloVizError

Say = Callable[[str], None]
"""Tells the user what the work is doing now, and raises if the work is no longer wanted."""


class _Unwanted(Exception):
    pass


class Background:
    """Does one thing at a time. Newer work takes the place of what is waiting or under way."""

    def __init__(self, on_status: Callable[[], None], on_error: Callable[[str], None]) -> None:
        self.status = ""
        self._on_status, self._on_error = on_status, on_error
        self._thread = ThreadPoolExecutor(1)
        self._unwanted = threading.Event()

    def start(self, status: str, work: Callable[[Say], None]) -> None:
        self._unwanted.set()
        unwanted = self._unwanted = threading.Event()

        def say(status: str) -> None:
            if unwanted.is_set():
                raise _Unwanted
            self._report(status)

        def run() -> None:
            try:
                say(status)
                work(say)
            except _Unwanted:
                return
            except Exception as error:  # Nobody else would see it: this thread has no cell to print in.
                self._on_error(str(error) if isinstance(error, HloVizError) else repr(error))
            if not unwanted.is_set():
                self._report("")

        say(status)
        self._thread.submit(run)

    def stop(self) -> None:
        """Work under way ends when it next speaks. Nothing waits for it."""
        self._unwanted.set()
        if self.status:
            self._thread.shutdown(wait=False)
            self._thread = ThreadPoolExecutor(1)
            self._report("")

    def _report(self, status: str) -> None:
        self.status = status
        self._on_status()
