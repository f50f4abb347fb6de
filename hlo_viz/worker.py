"""Runs functions in a child process, so that an abort or an endless loop inside XLA costs an error and no more."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any, TypeVar

from hlo_viz import jaxlib_api
from hlo_viz.errors import HloVizError

T = TypeVar("T")

TIMEOUT = 600.0
"""Seconds. Far above a real model's compile, so that only a loop with no end meets it."""

_MOST_IDLE = 2
# The package's `__init__` is skipped: it imports the whole API, which would double the time to start.
_START = """
import importlib.util, sys
sys.modules["hlo_viz"] = importlib.util.module_from_spec(importlib.util.find_spec("hlo_viz"))
from hlo_viz.worker import serve
serve()
"""
_FATAL_LINE = re.compile(r"^F\d{4} [\d:.]+ +\d+ \S+\] (.*)|^(LLVM ERROR: .*|.*Assertion .*|.*what\(\): .*)", re.M)


class Aborted(HloVizError):
    """The worker process died."""


class TimedOut(HloVizError):
    """The work was stopped at its time limit."""


def call(function: Callable[..., T], *args: Any, timeout: float | None = TIMEOUT) -> T:
    """`function(*args)` in a worker. The function is module-level, and its arguments and result can be pickled.

    Workers live on between calls. Each thread that calls at the same time gets its own.
    """
    request = pickle.dumps((function, args), pickle.HIGHEST_PROTOCOL)
    worker = _take()
    try:
        reply = worker.ask(request, timeout)
    except BaseException:
        # Ctrl-C included: XLA cannot be interrupted, and a late reply must not answer the next call.
        worker.stop()
        raise
    _give_back(worker)
    result, error = pickle.loads(reply)
    if error is not None:
        raise error
    return result


class _Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.owner = os.getpid()
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by stop)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **environment},
            start_new_session=True,  # A terminal's Ctrl-C goes to the whole group, and would kill idle workers.
        )
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="hlo_viz worker", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: bytes, timeout: float | None) -> bytes:
        assert self._process.stdin
        self._log.seek(0)  # The child shares this offset.
        self._log.truncate()
        with contextlib.suppress(BrokenPipeError):  # Its death is reported below.
            _send(self._process.stdin, request)
        try:
            reply = self._replies.get(timeout=timeout)
        except queue.Empty:
            raise TimedOut(
                f"XLA was stopped at its time limit of {timeout:g} s. A loop in the module may never end for these "
                "arguments; if the work is only long, pass a larger timeout."
            ) from None
        if reply is None:
            raise Aborted(self._cause_of_death())
        return reply

    def stop(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._log.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies:
            while (reply := _receive(replies)) is not None:
                self._replies.put(reply)
        self._replies.put(None)

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        fatal = _FATAL_LINE.search(log)
        said = (fatal[1] or fatal[2]) if fatal else log.rpartition("\n")[2]
        return (
            f"XLA aborted ({how}){': ' + said.strip()[:1000] if said else ''}\n"
            "It ran in a worker process, so nothing else is lost. Check that the module is valid and fits in memory."
        )


_idle: list[_Worker] = []
_idle_lock = threading.Lock()


def _take() -> _Worker:
    environment = {
        # JAX would reserve most of the GPU's memory, which the user's process has already done.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "XLA_FLAGS": os.environ.get("XLA_FLAGS", ""),
        **jaxlib_api.device_environment(),
    }
    with _idle_lock:
        while _idle:
            worker = _idle.pop()
            if worker.owner != os.getpid():  # Inherited through a fork: it is the parent's.
                continue
            if worker.alive and worker.environment == environment:
                return worker
            worker.stop()
    return _Worker(environment)


def _give_back(worker: _Worker) -> None:
    with _idle_lock:
        _idle.append(worker)
        if len(_idle) > _MOST_IDLE:
            _idle.pop(0).stop()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        worker = _idle.pop()
        if worker.owner == os.getpid():
            worker.stop()


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    """The next message, or None once the other process is gone."""
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    return message if size and len(message) == size else None


def serve() -> None:
    """The child's side: answers requests until the parent is gone."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever XLA prints must not reach the pipe.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        # On a thread, so that a kernel killed during an endless loop takes the worker with it.
        while (request := _receive(sys.stdin.buffer)) is not None:
            requests.put(request)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        _send(replies, _answer(requests.get()))


def _answer(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return pickle.dumps((function(*args), None), pickle.HIGHEST_PROTOCOL)
    except HloVizError as error:
        return pickle.dumps((None, error))
    except Exception as error:
        # jaxlib's exceptions cannot be pickled, and say what it disliked in the module.
        crossing = HloVizError(f"{type(error).__name__}: {error}")
        crossing.add_note(f"In the worker:\n{traceback.format_exc()}")
        return pickle.dumps((None, crossing))
