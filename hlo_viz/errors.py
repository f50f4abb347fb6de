"""The errors that bad input causes."""

from __future__ import annotations

from typing import Any


class HloVizError(Exception):
    """The base of every error that bad input can cause. Its message names the cause, the place and what to try.

    Args:
        message: What went wrong.
        record: For hlo_viz's own use: the steps that had finished, from which `trace` is made.

    Example:
        >>> try:
        ...     hv.load("no_such_file.hlo")
        ... except hv.HloVizError as error:
        ...     print(error)
        no_such_file.hlo: there is no such file or folder
    """

    trace: Any = None
    """If a pass failed midway, the `Trace` of the steps up to the failure. Otherwise it is None."""
    log = ""
    """What XLA logged during the work that failed, if that is known."""
    _file = ""
    """The file that the message starts by naming, if there is one."""

    def __init__(self, message: str, *, record: Any = None) -> None:
        super().__init__(message)
        self._record = record


class IllTyped(HloVizError):
    """An op's operands, attributes and results do not fit together."""


class InvalidRewrite(IllTyped):
    """An op that a pattern built, or the replacement that it returned, is ill-typed."""


class NotFound(HloVizError, KeyError, IndexError):
    """No step or node has that name or index."""

    __str__ = HloVizError.__str__
