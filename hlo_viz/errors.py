"""The errors that bad input causes."""

from __future__ import annotations

from typing import Any


class HloVizError(Exception):
    """Base of every error that bad input can cause. The message names the cause, the place and what to try.

    When a pass fails midway, `trace` holds the steps up to the failure.
    """

    log = ""
    """What XLA logged during the work that failed, where that is known."""

    def __init__(self, message: str, *, trace: Any = None) -> None:
        super().__init__(message)
        # Lower layers put a TraceRecord here; the public API swaps it for a Trace on the way out.
        self.trace = trace


class IllTyped(HloVizError):
    """An op's operands, attributes and results do not fit together."""


class NotFound(HloVizError, KeyError, IndexError):
    """No step or node has that name or index."""

    __str__ = HloVizError.__str__
