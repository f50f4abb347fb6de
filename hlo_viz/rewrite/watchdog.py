"""Interrupts a pattern that loops for ever, in whichever thread it runs."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.05


class Overdue(BaseException):
    """Raised in a pattern that ran out of time. It is not an Exception, so `except Exception` cannot swallow it."""


class Watchdog:
    """Watches a whole pass from one thread. A signal would reach only the main thread, and tracing is too slow."""

    def __init__(self) -> None:
        self._watched = ctypes.c_ulong(threading.get_ident())
        self._lock = threading.Lock()
        self._deadline: float | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="hlo_viz watchdog", daemon=True)

    def close(self) -> None:
        self._closed.set()

    @contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        """Raises Overdue inside the block once it has run for this long."""
        if self._thread.ident is None:
            self._thread.start()
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                self._deadline = None

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with self._lock:
                if self._deadline is not None and time.monotonic() > self._deadline:
                    self._deadline = time.monotonic() + 1
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(self._watched, ctypes.py_object(Overdue))
